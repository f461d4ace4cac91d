#include "pooler/session/named_statements.h"

#include <fmt/format.h>

#include <algorithm>

#include "pooler/base/overloaded.h"
#include "pooler/wire/hash.h"
#include "pooler/wire/writer.h"

namespace cistern {
namespace {

using Literal = ServerStatements::Literal;

// No statement has this name, so a client's request for one of ours finds nothing.
constexpr std::string_view kNoSuchName = "_cistern_0";

absl::string_view significant(std::string_view name) {
  name = name.substr(0, kMaxNameLength);
  return {name.data(), name.size()};
}

std::string_view harmless(std::string_view name) {
  return name.starts_with(kOwnPrefix) ? kNoSuchName : name;
}

// If so, the client's present statement never runs, and it may well have become invalid.
bool replaced_before(const SqlEffects::StatementUse& use, const SqlEffects& effects) {
  return std::any_of(effects.statements.data(), &use, [&](const auto& earlier) {
    return earlier.replaces && earlier.name == use.name;
  });
}

}  // namespace

void NamedStatements::begin_link() {
  changes_.clear();
  contested_.clear();
  missed_sweep_ = false;
}

void NamedStatements::close_foreign_literals() {
  ServerStatements& server = talk_.server.statements;
  std::erase_if(server.literals, [&](Literal& literal) {
    const Statement* own = find(literal.name);
    if (own != nullptr && own->id == literal.statement) return false;
    server.unused_names.push_back(std::move(literal.name));
    return true;
  });
  for (const std::string& name : server.unused_names) talk_.queue.close(Role::Prelude, name);
  server.unused_names.clear();
}

std::string NamedStatements::sweep_sql() const {
  std::vector<std::string> own{"''"};
  for (const std::string& name : talk_.server.baseline.statements)
    own.push_back(dollar_quote(name));
  for (const Literal& literal : talk_.server.statements.literals)
    own.push_back(dollar_quote(literal.name));
  for (const Contest& contest : contested_) own.push_back(dollar_quote(contest.name));
  return "DO " + dollar_quote(fmt::format(
                     "DECLARE n pg_catalog.text; BEGIN FOR n IN SELECT name"
                     " FROM pg_catalog.pg_prepared_statement() WHERE from_sql AND name NOT IN ({})"
                     " AND prepare_time < pg_catalog.now()"
                     " LOOP EXECUTE 'DEALLOCATE ' || pg_catalog.quote_ident(n); END LOOP;"
                     " EXCEPTION WHEN insufficient_privilege THEN END",
                     fmt::join(own, ", ")));
}

bool NamedStatements::is_contested(std::string_view name) const {
  name = name.substr(0, kMaxNameLength);
  return std::ranges::find(contested_, name, &Contest::name) != contested_.end();
}

bool NamedStatements::any_contested(const SqlEffects& effects) const {
  if (contested_.empty()) return false;
  return effects.has(effect::kListsStatements | effect::kAnyStatement) ||
         std::ranges::any_of(effects.statements, [&](auto& use) { return is_contested(use.name); });
}

Statement* NamedStatements::find(std::string_view name) const {
  const auto found = talk_.client->statements.find(significant(name));
  return found == talk_.client->statements.end() ? nullptr : found->second.get();
}

void NamedStatements::parse(std::string_view name, std::string_view fields, SqlEffects& effects) {
  ReplyQueue& queue = talk_.queue;
  std::string key(significant(name));
  if (is_contested(name)) {
    auto statement = std::make_shared<Statement>(fields);
    statement->effects = std::move(effects);
    send_parse(Role::Client, name, *statement);
    return record(Offered{std::move(key), std::move(statement)});
  }
  if (const Statement* held = find(name); held != nullptr && held->skipped) {
    remove(name);
  } else if (held != nullptr) {
    // Let the server refuse the name, so that the transaction fails as it would.
    supply_literal(key, false, Role::Support);
    Writer(queue.out(), frontend::kParse).text(name).bytes(fields);
    queue.push({Request::Parse});
    return;
  }
  auto statement = std::make_shared<Statement>(fields);
  if (talk_.client->state_bytes() + statement->bytes() > talk_.rules->max_session_state) {
    return fail_for_size();
  }
  statement->effects = std::move(effects);
  ++(*talk_.stats)[Stat::ClientParses];
  add(std::move(key), statement);
  // Always for real, even if a copy exists: only the server knows whether the SQL is valid now.
  make_copy(statement, Role::Client);
  const auto parsed = std::ranges::find_if(changes_.rbegin(), changes_.rend(), [](Change& change) {
    return std::holds_alternative<Copied>(change.what);
  });
  parsed->what = Added{std::string(significant(name)), key_of(*statement)};
}

void NamedStatements::close(std::string_view name) {
  talk_.queue.close(Role::Client, harmless(name));
  std::string key(significant(name));
  end_contest(key);  // a contested name has waited for an empty queue, so nothing skips this Close
  forget_literal(key);
  if (auto statement = remove(name)) record(Removed{std::move(key), std::move(statement)});
}

std::optional<std::string_view> NamedStatements::resolve(std::string_view name,
                                                         Statement* statement) {
  ServerStatements& server = talk_.server.statements;
  if (statement == nullptr) {
    if (may_be_left_by_code(name) || std::ranges::count(server.unused_names, name) > 0) {
      talk_.queue.close(Role::Support, name);
    }
    return harmless(name);
  }
  const auto found = server.copies.find(key_of(*statement));
  Copy* copy = found == server.copies.end() ? nullptr : &found->second;
  // An older copy may predate a schema change that its shape does not show, such as a collation's.
  const bool suits =
      copy != nullptr && copy->shape == statement->shape && copy->made_after >= statement->id;
  if (!suits && (copy == nullptr || copy->made_for != statement->id)) {
    copy = &make_copy(talk_.client->statements.at(significant(name)), Role::Support);
  }
  copy->last_used = ++server.clock;
  if (copy->shape == statement->shape || !statement->shape.returns_rows) return copy->name;
  // Rows of another shape must never reach the client, so nothing runs until the copy's is known.
  if (!copy->shape.known()) return std::nullopt;
  copy->made_for = 0;
  talk_.queue.parse(Role::ShapeChanged, kNoSuchName, "cached plan must not change result type");
  return kNoSuchName;
}

void NamedStatements::fail_for_size() {
  talk_.queue.parse(Role::StateLimit, kNoSuchName, "max_session_state exceeded");
}

NamedStatements::Key NamedStatements::key_of(const Statement& statement) {
  const Parameters& settings = talk_.client->settings;
  if (settings.hash() != settings_seen_) {
    settings_seen_ = settings.hash();
    parse_settings_ = 0;
    settings.for_each([this](std::string_view name, std::string_view value) {
      // Custom settings count: a plan keeps what an IMMUTABLE function has read from one.
      if (name == "application_name" || (value.empty() && is_custom_setting(name))) return;
      parse_settings_ = stable_hash(value, stable_hash(name, parse_settings_));
    });
  }
  return {statement.definition, statement.definition_hash, parse_settings_ + talk_.parse_epoch};
}

NamedStatements::Copy& NamedStatements::make_copy(const std::shared_ptr<Statement>& statement,
                                                  Role role) {
  ServerStatements& server = talk_.server.statements;
  const Key key = key_of(*statement);
  make_room(key);
  Copy& copy = server.copies[key];
  copy.last_used = ++server.clock;
  copy.name = std::string(kOwnPrefix) + std::to_string(copy.last_used);
  copy.made_for = statement->id;
  copy.made_after = Statement::latest_id();
  send_parse(role, copy.name, *statement);
  record(Copied{key});
  if (!statement->effects.has(effect::kUtility)) {
    talk_.queue.describe(Role::Support, copy.name);
    record(Described{key, statement});
  }
  return copy;
}

// Closes go down the same stream as the Binds before them, so none can overtake its Bind.
void NamedStatements::make_room(const Key& key) {
  auto& copies = talk_.server.statements.copies;
  if (auto old = copies.extract(key)) {
    close_on_server(std::move(old.mapped().name), Role::Support);
  }
  while (std::cmp_greater_equal(copies.size(), std::max(talk_.rules->max_prepared_statements, 1))) {
    const auto oldest =
        std::ranges::min_element(copies, {}, [](auto& entry) { return entry.second.last_used; });
    close_on_server(std::move(oldest->second.name), Role::Support);
    copies.erase(oldest);
  }
}

// With the types that were resolved the first time, which a direct connection would keep too.
void NamedStatements::send_parse(Role role, std::string_view name, const Statement& statement) {
  const std::string_view fields = *statement.definition;
  const std::string_view sql = sql_of(fields);
  const std::string_view resolved = statement.resolved_types;
  ++(*talk_.stats)[Stat::ServerParses];
  talk_.queue.parse(role, name, sql, resolved.empty() ? fields.substr(sql.size() + 1) : resolved);
}

void NamedStatements::close_on_server(std::string name, Role role) {
  talk_.queue.close(role, name);
  record(Closed{std::move(name)});
}

bool NamedStatements::supply_literals(const SqlEffects& effects, bool only_executed, Role role) {
  const std::uint64_t before = talk_.queue.sent();
  ServerStatements& server = talk_.server.statements;
  for (std::string& unused : std::exchange(server.unused_names, {}))
    close_on_server(std::move(unused), role);

  const bool lists = effects.has(effect::kListsStatements) && !only_executed;
  const bool any = effects.has(effect::kAnyStatement) && !only_executed;
  if (any || lists) {
    for (auto& [key, copy] : server.copies) close_on_server(std::move(copy.name), role);
    server.copies.clear();
    for (const std::string_view name : std::exchange(server.kept, {})) {
      close_on_server(std::string(name), role);
    }
  }
  for (const auto& use : effects.statements) {
    if (may_be_left_by_code(use.name)) talk_.queue.close(role, use.name);
  }
  // Stand-ins cannot fail, so they go first, where no error can skip them.
  for (const auto& use : effects.statements) {
    if (!use.executes && !only_executed) supply_literal(use.name, false, role);
  }
  if (any || lists) {
    for (const auto& entry : talk_.client->statements) supply_literal(entry.first, lists, role);
  }
  for (const auto& use : effects.statements) {
    if (use.executes && !replaced_before(use, effects)) supply_literal(use.name, true, role);
  }

  for (const auto& use : effects.statements) {
    if (!use.executes && !only_executed) contest(use.name);
  }
  if (any) {
    for (const auto& entry : talk_.client->statements) contest(entry.first);
  }
  return talk_.queue.sent() != before;
}

bool NamedStatements::supply_literal(const std::string& name, bool real, Role role) {
  const Statement* statement = find(name);
  if (statement == nullptr || is_contested(name)) return false;
  auto& literals = talk_.server.statements.literals;
  const auto held = std::ranges::find(literals, name, &Literal::name);
  if (held != literals.end()) {
    if (!real || held->statement == statement->id) return false;
    literals.erase(held);
  }
  std::erase(talk_.server.statements.unused_names, name);
  talk_.queue.close(role, name);
  if (real) {
    send_parse(role, name, *statement);
  } else {
    // Its one parameter is of type void, so running it by mistake is an error.
    talk_.queue.parse(role, name, "", std::string_view("\0\1\0\0\x08\xe6", 6));
  }
  literals.push_back({name, real ? statement->id : 0});
  record(Supplied{name});
  return true;
}

// Code that was replaced a moment ago may have prepared any name for an earlier client, unseen.
bool NamedStatements::may_be_left_by_code(std::string_view name) const {
  const ServerSession& server = talk_.server;
  return find(name) == nullptr && !is_contested(name) && !name.starts_with(kOwnPrefix) &&
         (server.ran & effect::kDynamicSql) == 0 && !server.baseline.has_statement(name);
}

void NamedStatements::contest(const std::string& name) {
  if (!is_contested(name)) contested_.push_back({name, talk_.queue.sent()});
}

void NamedStatements::end_contest(std::string_view name) {
  std::erase_if(contested_, [&](const Contest& contest) { return contest.name == name; });
}

void NamedStatements::forget_literal(std::string_view name) {
  std::erase_if(talk_.server.statements.literals, [&](auto& held) { return held.name == name; });
}

void NamedStatements::describe(const Message& description) {
  auto& [key, statement, parameters] = std::get<Described>(changes_.front().what);
  if (description.type == backend::kParameterDescription) {
    parameters = hash_parameter_description(description.body());
    if (!statement->shape.known()) statement->resolved_types = description.body();
    return;
  }
  const Shape shape{parameters, hash_row_description(description.body()),
                    description.type == backend::kRowDescription};
  if (!statement->shape.known()) statement->shape = shape;
  const auto copy = talk_.server.statements.copies.find(key);
  if (copy != talk_.server.statements.copies.end() && copy->second.made_for == statement->id) {
    copy->second.shape = shape;
  }
}

void NamedStatements::confirm() {
  if (auto* offered = std::get_if<Offered>(&changes_.front().what)) {
    end_contest(offered->name);
    forget_literal(offered->name);
    talk_.server.statements.literals.push_back({offered->name, offered->statement->id});
    remove(offered->name);
    add(std::move(offered->name), std::move(offered->statement));
  }
  changes_.pop_front();
}

void NamedStatements::undo(std::uint64_t failed, std::size_t count) {
  std::erase_if(contested_, [&](const Contest& contest) {
    return contest.request >= failed && contest.request < talk_.queue.answered();
  });
  for (std::size_t i = count; i > 0; --i) revert(changes_[i - 1]);
  changes_.erase(changes_.begin(), changes_.begin() + count);
}

void NamedStatements::revert(Change& change) {
  ServerStatements& server = talk_.server.statements;
  std::visit(Overloaded{
                 [&](Added& added) {
                   if (Statement* statement = talk_.tracks ? nullptr : find(added.name)) {
                     statement->skipped = true;
                   } else {
                     remove(added.name);
                   }
                   server.copies.erase(added.key);
                 },
                 [&](Removed& removed) {
                   server.unused_names.push_back(removed.name);
                   add(std::move(removed.name), std::move(removed.statement));
                 },
                 [&](Copied& copied) { server.copies.erase(copied.key); },
                 [&](Closed& closed) { server.unused_names.push_back(std::move(closed.name)); },
                 [&](Described& described) {
                   if (auto copy = server.copies.extract(described.key)) {
                     server.unused_names.push_back(std::move(copy.mapped().name));
                   }
                 },
                 [&](Supplied& supplied) {
                   forget_literal(supplied.name);
                   end_contest(supplied.name);
                   server.unused_names.push_back(std::move(supplied.name));
                 },
                 [](Offered&) {},
             },
             change.what);
}

void NamedStatements::distrust_copies() {
  ServerStatements& server = talk_.server.statements;
  absl::erase_if(server.copies, [&](auto& entry) {
    if (entry.second.shape.returns_rows) server.unused_names.push_back(entry.second.name);
    return entry.second.shape.returns_rows;
  });
}

void NamedStatements::note_deallocated(std::string_view name) {
  for (Contest& contest : contested_) contest.deallocated |= contest.name == name;
}

void NamedStatements::forget_deallocated() {
  for (const Contest& contest : contested_) {
    if (contest.deallocated) remove(contest.name);
  }
}

void NamedStatements::forget_all() {
  ServerStatements& server = talk_.server.statements;
  server.copies.clear();
  server.literals.clear();
  server.kept.clear();
  server.unused_names.clear();
  talk_.client->statements.clear();
  talk_.client->statement_bytes = 0;
}

void NamedStatements::observe(std::string_view name, std::string_view sql, std::string_view types,
                              bool from_sql) {
  std::vector<std::string>& unused_names = talk_.server.statements.unused_names;
  if (std::ranges::find(unused_names, name) != unused_names.end()) return;
  if (talk_.server.baseline.has_statement(name)) return;
  const Statement* known = find(name);
  const auto& literals = talk_.server.statements.literals;
  const auto supplied = std::ranges::find(literals, name, &Literal::name);
  const bool unchanged =
      known != nullptr && !from_sql && (sql.empty() || sql == sql_of(*known->definition));
  // If the client's SQL names no statement, then the server has read it otherwise than we have.
  const bool is_own = contested_.empty() || !may_be_left_by_code(name) ||
                      (talk_.server.ran & effect::kRunsFunction) != 0;
  if (!is_contested(name) && supplied != literals.end()) {
    observed_.push_back(*supplied);
  } else if (unchanged) {
    observed_.push_back({std::string(name), sql.empty() ? 0 : known->id});
  } else if ((from_sql && is_own && !missed_sweep_) || is_contested(name)) {
    const std::string_view body =
        from_sql ? prepared_body(sql, name, talk_.standard_strings()) : sql;
    auto statement = std::make_shared<Statement>(std::string(body) + '\0' + std::string(types));
    talk_.scan(body, statement->effects);
    if (from_sql) statement->source = sql;
    observed_.push_back({std::string(name), statement->id});
    remove(name);
    add(std::string(name), std::move(statement));
  } else {
    unused_names.emplace_back(name);
  }
}

void NamedStatements::reconcile() {
  for (const Contest& contest : contested_) {
    if (std::ranges::find(observed_, contest.name, &Literal::name) == observed_.end())
      remove(contest.name);
  }
  contested_.clear();
  talk_.server.statements.literals = std::exchange(observed_, {});
}

void NamedStatements::add(std::string name, std::shared_ptr<Statement> statement) {
  talk_.client->statement_bytes += statement->bytes();
  talk_.client->statements.insert(std::pair(std::move(name), std::move(statement)));
}

std::shared_ptr<Statement> NamedStatements::remove(std::string_view name) {
  auto entry = talk_.client->statements.extract(significant(name));
  if (!entry) return nullptr;
  talk_.client->statement_bytes -= entry.mapped()->bytes();
  return std::move(entry.mapped());
}

}  // namespace cistern
