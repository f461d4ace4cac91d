#include "pooler/session/unnamed_statement.h"

#include <utility>

#include "pooler/wire/writer.h"

namespace cistern {

void UnnamedStatement::begin_link() {
  unsettled_.clear();
  displace();
}

void UnnamedStatement::replace(std::string_view fields, SqlEffects& effects) {
  std::swap(effects_, effects);
  note(fields);
}

void UnnamedStatement::remove() {
  effects_.clear();
  note({});
}

void UnnamedStatement::note(std::string_view fields) {
  in_place_ = true;
  placed_by_ = talk_.queue.sent() - 1;
  if (fields.empty() && unsettled_.empty() && talk_.client->unnamed.empty()) return;
  Writer(unsettled_, frontend::kParse).bytes(fields);
  talk_.queue.back().changes_unnamed = true;
}

bool UnnamedStatement::must_wait() const {
  return in_place_ ? talk_.queue.in_doubt(placed_by_) : !unsettled_.empty();
}

const SqlEffects& UnnamedStatement::effects() {
  if (!in_place_) {
    effects_.clear();
    talk_.scan(sql_of(talk_.client->unnamed), effects_);
  }
  return effects_;
}

std::string_view UnnamedStatement::fields() const {
  std::string_view fields = talk_.client->unnamed;
  for (std::string_view rest = unsettled_.view(); const auto noted = take_message(rest);) {
    fields = noted->body();
  }
  return fields;
}

void UnnamedStatement::put_in_place() {
  if (std::exchange(in_place_, true) || parsed_here_) return;
  const std::string_view fields = talk_.client->unnamed;
  if (fields.empty()) {
    talk_.queue.close(Role::Support, "");
  } else {
    const std::string_view sql = sql_of(fields);
    talk_.queue.parse(Role::Support, "", sql, fields.substr(sql.size() + 1));
  }
  placed_by_ = talk_.queue.sent() - 1;
}

void UnnamedStatement::settle(Outcome outcome) {
  const Message noted = *peek_message(unsettled_.view());
  std::string& unnamed = talk_.client->unnamed;
  // PostgreSQL drops the old statement before it parses the new.
  if (outcome != Outcome::Skipped) {
    unnamed = outcome == Outcome::Done ? noted.body() : "";
    parsed_here_ = !unnamed.empty();
  }
  constexpr std::size_t kWorthFreeing = 16 << 10;
  if (unnamed.capacity() > unnamed.size() + kWorthFreeing) unnamed.shrink_to_fit();
  unsettled_.consume(noted.size);
}

}  // namespace cistern
