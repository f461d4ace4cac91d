#include "pooler/session/placement.h"

namespace cistern {

void Placement::end_transaction() {
  if (std::exchange(has_path_, false)) type_path_ = {};
}

void Placement::note(const SqlEffects& request) {
  has_path_ = true;
  type_path_.note(request);
  if (request.has(effect::kBindsTypes))
    talk_.server.residue.types.bind(type_path_.keys(talk_.client->settings), request);
}

bool Placement::turns_down(const SqlEffects& request) {
  ClientSession& client = *talk_.client;
  std::optional<TypePath> path;
  if (is_moving()) {
    SqlEffects effects;
    talk_.scan(client.rare().opening, effects);
    path.emplace().note(effects);
  }
  auto needs = unmet_needs(client, talk_.server, request, path ? &*path : nullptr);
  if (!needs && !client.rare().needs) return false;
  return (client.change_rare().needs = std::move(needs)).has_value();
}

bool Placement::await_leaving(const SqlEffects& request) {
  auto needs = unmet_needs(*talk_.client, talk_.server, request, &type_path_);
  if (!needs) return false;
  if (!talk_.queue.empty()) return true;
  auto replay = opening_.replay(talk_.dialect());
  if (!replay) return false;
  opening_ = {};
  talk_.client->change_rare().needs = std::move(needs);
  talk_.client->change_rare().opening = std::move(*replay);
  talk_.queue.run_aside(Role::Probe, "ROLLBACK");
  talk_.queue.sync(Role::Probe);
  return true;
}

std::optional<SqlEffects> Placement::reopen() {
  if (!talk_.queue.empty()) return std::nullopt;
  std::string& sql = talk_.client->change_rare().opening;
  if (talk_.queue.status() == 'I') {
    unnamed_.displace();
    talk_.queue.query(Role::Probe, sql);
    return std::nullopt;
  }
  opening_ = {};
  SqlEffects effects;
  talk_.scan(std::exchange(sql, {}), effects);
  effects.set_commands = 0;  // their tags were ours
  return effects;
}

}  // namespace cistern
