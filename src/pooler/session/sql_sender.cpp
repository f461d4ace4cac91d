#include "pooler/session/sql_sender.h"

#include <fmt/core.h>

#include <algorithm>

#include "pooler/config/text.h"
#include "pooler/session/sequence_answers.h"
#include "pooler/session/settings_sql.h"
#include "pooler/sql/tokens.h"
#include "pooler/wire/writer.h"

namespace cistern {

void SqlSender::begin_link() {
  restores_.clear();
  signal_.reset();
  added_block_ = 0;
}

void SqlSender::announce(std::string_view sql) {
  if (auto database = database_to_vacate(sql)) {
    talk_.events.emplace_back(event::Vacate{std::move(*database)});
  }
}

// A lone EXECUTE gets a statement of its own, with the values in it.
std::optional<std::string> SqlSender::answer_executed(std::string_view sql,
                                                      const SequenceAnswers& answers, bool simple) {
  SqlEditor editor(sql, talk_.dialect());
  const std::size_t last = editor[2].is('(') ? editor.closing(2).value_or(0) : 1;
  if (!editor[0].is("execute") || editor.size() > last + (editor[last + 1].is(';') ? 2 : 1))
    return std::nullopt;
  const Statement* statement = named_.find(sql_tokens::identifier(editor[1]));
  const bool arguments_draw =
      last > 1 &&
      answers.effects_of(fmt::format("SELECT {}", editor.text(2, last))).has(effect::kSequences);
  if (statement == nullptr || arguments_draw) return std::nullopt;
  const std::string_view fields = *statement->definition;
  const auto answered = answers.put_into(sql_of(fields), talk_.dialect());
  if (!answered) return std::nullopt;
  ReplyQueue& queue = talk_.queue;
  ServerStatements& statements = talk_.server.statements;
  const std::string& name = statements.unused_names.emplace_back(
      fmt::format("{}executed_{}", kOwnPrefix, ++statements.clock));
  const bool apart = simple && !queue.in_clients_batch();
  queue.parse(apart ? Role::Literal : Role::Support, name, *answered,
              fields.substr(sql_of(fields).size() + 1));
  if (apart) queue.sync(Role::Literal);
  editor.replace(1, 1, name);
  return editor.result();
}

std::optional<std::string> SqlSender::rewrite(std::string_view sql, const SqlEffects& effects,
                                              std::optional<std::string_view> values, bool simple) {
  using namespace effect;
  signal_.reset();
  added_block_ = 0;
  if (!effects.has(kNamesProcess | kReadsSequence | kCodeReadsSequence | kListsStatements |
                   kAffectsDatabase | kHiddenReset)) {
    return std::nullopt;
  }
  if (effects.has(kAffectsDatabase)) announce(sql);
  if (effects.has(kNamesProcess)) {
    if (auto call = rewrite_process_call(sql, values, state_.in_block(), talk_)) {
      signal_ = call->signal;
      return std::move(call->sql);
    }
  }
  std::optional<std::string> changed;
  const SequenceValues& known = talk_.client->rare().sequences;
  if (effects.has(kReadsSequence | kCodeReadsSequence) && !known.empty() &&
      !state_.sequences().in_doubt()) {
    SequenceAnswers answers{.values = known,
                            .effects_of = [this](auto text) { return resolver_.effects_of(text); },
                            .pending = state_.sequences().possible_draws(),
                            .on_server = state_.sequences().on_server(),
                            .has_used_values = state_.sequences().has_used_values(),
                            .only_these = state_.sequences().meets_others_values(effects)};
    const bool has_all = answers.on_server.size() == known.current.size() + (known.last ? 1 : 0);
    if (!effects.statements.empty() && !has_all) changed = answer_executed(sql, answers, simple);
    if (!router_.has_own_block() && state_.sequences().can_restore_last()) {
      answers.on_added_block = [this](std::size_t ordinal) {
        added_block_ = ordinal;
        talk_.server.residue.used_temp_tables = true;
      };
    }
    if (auto answered = answers.put_into(changed ? *changed : sql, talk_.dialect()))
      changed = std::move(answered);
  }
  if (effects.has(kHiddenReset)) {
    auto restored = restore_in_blocks(changed ? *changed : sql, talk_.dialect(),
                                      talk_.client->startup, !talk_.server.pool->lacks_set_config);
    if (restored) changed = std::move(restored);
  }
  if (!effects.has(kListsStatements)) return changed;
  auto shown =
      show_own_statements(changed ? *changed : sql, talk_.dialect(), *talk_.client, talk_.server);
  return shown ? shown : changed;
}

std::vector<std::string> SqlSender::restores_after(const SqlEffects::Reset& reset) const {
  return restore_sql(talk_.client->startup, reset.name,
                     {reset.local, !talk_.server.pool->lacks_set_config});
}

void SqlSender::send_query(std::string_view sql, const SqlEffects& effects,
                           std::string_view message) {
  ReplyQueue& queue = talk_.queue;
  const auto changed = rewrite(sql, effects, std::nullopt, true);
  state_.before(effects, sql, true);
  if (queue.has_lead()) return queue.query(Role::Client, sql);
  if (!changed && effects.resets.empty() && !message.empty()) {
    queue.push({Request::Query});
    return queue.out().append(message);
  }
  SqlEffects rescanned;
  if (changed) talk_.scan(sql = *changed, rescanned);
  send_restoring(sql, changed ? rescanned : effects);
}

bool SqlSender::find_resets(std::string_view sql, SqlEffects& effects) const {
  const std::string lower = text::to_lower(sql);
  constexpr std::array kHints{"reset", "default", "zone", "discard"};
  if (std::ranges::none_of(kHints, [&](const char* hint) { return lower.contains(hint); })) {
    return false;
  }
  talk_.scan(sql, effects);
  return !effects.resets.empty() || effects.has(effect::kResetsSession);
}

void SqlSender::restore_after_execute(std::span<const SqlEffects::Reset> resets) {
  restores_.clear();
  if (!resets.empty()) restores_ = restores_after(resets.back());
}

void SqlSender::send_restoring(std::string_view sql, const SqlEffects& effects) {
  talk_.queue.push({Request::Query});
  if (signal_) router_.signal_after(*std::exchange(signal_, std::nullopt));
  if (added_block_ > 0) router_.hide_block(std::exchange(added_block_, 0));
  Writer query(talk_.queue.out(), frontend::kQuery);
  std::size_t copied = 0;
  for (const SqlEffects::Reset& reset : effects.resets) {
    const std::vector<std::string> restores = restores_after(reset);
    if (restores.empty()) continue;
    query.bytes(sql.substr(copied, reset.end - copied));
    for (const std::string& restore : restores) query.bytes("; ").bytes(restore);
    router_.hide_after(reset.ordinal, restores.size());
    copied = reset.end;
  }
  query.text(sql.substr(copied));
}

std::optional<std::string_view> SqlSender::before_bind(std::string_view sql, std::string_view types,
                                                       const SqlEffects& effects,
                                                       std::optional<std::string_view> values) {
  constexpr std::string_view kName = "_cistern_rewritten";
  const auto changed = rewrite(sql, effects, values, false);
  state_.before(effects, sql, false);
  restore_after_execute(effects.resets);
  if (!changed) return std::nullopt;
  talk_.queue.close(Role::Support, kName);
  talk_.queue.parse(Role::Support, kName, *changed, types);
  std::vector<std::string>& unused_names = talk_.server.statements.unused_names;
  if (std::ranges::count(unused_names, kName) == 0) unused_names.emplace_back(kName);
  return kName;
}

void SqlSender::after_execute() {
  if (signal_) router_.signal_after(*std::exchange(signal_, std::nullopt));
  for (const std::string& sql : restores_) talk_.queue.run_aside(Role::Support, sql);
  restores_.clear();
}

}  // namespace cistern
