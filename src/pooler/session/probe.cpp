#include "pooler/session/probe.h"

#include <algorithm>

#include "pooler/config/text.h"
#include "pooler/session/settings_sql.h"
#include "pooler/wire/writer.h"

namespace cistern {

void ProbeResult::add(const ProbeRow& row) {
  using enum ProbeRow::Kind;
  switch (row.kind) {
    case PrivilegedSetting: privileged.push_back(text::to_lower(row.name)); [[fallthrough]];
    case Setting: settings.set(text::to_lower(row.name), row.value); break;
    case Channel: channels.emplace_back(row.name); break;
    case TempObject: temp_objects.emplace_back(row.name); break;
    case AdvisoryLock: ++advisory_locks; break;
    case HeldCursor: ++held_cursors; break;
    case SqlStatement:
    case ParsedStatement: break;
  }
}

void Probe::send(effect::Flags flags, AskedSettings settings, std::string more) {
  asked_ = flags;
  settings_ = std::move(settings);
  if (talk_.server.pool->lacks_default_probe) settings_.if_changed.clear();
  more_ = std::move(more);
  running_ = true;
  between_transactions_ = talk_.queue.idle();
  ask();
}

void Probe::ask() {
  ReplyQueue& queue = talk_.queue;
  findings_ = {};
  failure_ = Failure::None;
  first_shown_.reset();
  named_.begin_observing();
  const bool shows = (asked_ & effect::kSettings) != 0 && talk_.server.pool->lacks_settings_probe;
  const bool by_schema =
      (asked_ & effect::kTempObjects) != 0 && talk_.server.pool->lacks_temp_probe;
  const effect::Flags apart =
      (shows ? effect::kSettings : 0) | (by_schema ? effect::kTempObjects : 0);
  const std::string sql = probe_sql(asked_ & ~apart, settings_, talk_.server.version);
  const bool mid_batch = queue.batch_open();
  const auto run = [&](std::string_view statement) { queue.run_aside(Role::Probe, statement); };
  if (between_transactions_) run("BEGIN ISOLATION LEVEL READ COMMITTED");
  if (!sql.empty()) run(sql);
  if (by_schema) run(kTempSchemaProbe);
  if ((asked_ & effect::kTempObjects) != 0 && talk_.server.baseline.has_empty_tables()) {
    run(temp_rows_probe());
  }
  if ((asked_ & effect::kLinks) != 0) run(kLinksProbe);
  if ((asked_ & effect::kChannels) != 0) run("UNLISTEN *");
  if (!more_.empty()) {
    if (between_transactions_) run("SET LOCAL lock_timeout = '10ms'");
    run(more_);
  }
  if (between_transactions_) run("COMMIT");
  if (!mid_batch) queue.sync(Role::Probe);
  if (shows) show_settings();
}

// SHOW needs no privilege. A built-in setting has been set if RESET ALL changes it. A custom one
// has a Query of its own, which fails if it is undefined.
void Probe::show_settings() {
  const std::string as_stored = "SET LOCAL client_encoding = 'SQL_ASCII'; SHOW ";
  unnamed_.displace();
  first_shown_ = talk_.queue.sent();
  talk_.queue.query(Role::Probe, as_stored + "ALL");
  talk_.queue.query(Role::Probe, "BEGIN; RESET ALL; " + as_stored + "ALL; ROLLBACK");
  shown_ = {"role", "session_authorization"};
  std::ranges::copy_if(settings_.names, std::back_inserter(shown_), is_custom_setting);
  talk_.server.settings.for_each([this](std::string_view name, std::string_view) {
    if (is_custom_setting(name) && std::ranges::count(shown_, name) == 0) shown_.emplace_back(name);
  });
  for (const std::string& name : shown_) {
    talk_.queue.query(Role::Probe, as_stored + quote_setting(name));
  }
  asked_ |= effect::kAnySetting;
}

void Probe::on_shown_row(std::string_view body) {
  const std::uint64_t query = talk_.queue.answered() - *first_shown_;
  Reader reader(body);
  reader.u16();
  const std::string_view first = reader.value().value_or("");
  if (query >= 2) return findings_.settings.set(shown_.at(query - 2), first);
  const std::string name = text::to_lower(first);
  const std::string_view value = reader.value().value_or("");
  const bool wanted = talk_.client->startup.find(name).has_value();
  if (name == "client_encoding") {
    findings_.settings.set(name, talk_.server.reported.find(name).value_or(value));
  } else if (name.starts_with("transaction_") && name != "transaction_timeout") {
    return;
  } else if (query == 0) {
    findings_.settings.set(name, value);
  } else if (findings_.settings.find(name) == value && !wanted) {
    findings_.settings.erase(name);
  }
}

void Probe::on_row(std::string_view body) {
  if (first_shown_ && talk_.queue.answered() >= *first_shown_) return on_shown_row(body);
  const auto row = read_probe_row(body);
  if (!row) return;
  const bool from_sql = row->kind == ProbeRow::Kind::SqlStatement;
  if (from_sql || row->kind == ProbeRow::Kind::ParsedStatement) {
    named_.observe(row->name, row->value, row->types, from_sql);
  }
  findings_.add(*row);
}

void Probe::on_error(std::string_view code, std::string_view message) {
  const bool of_custom_name = first_shown_ && talk_.queue.answered() >= *first_shown_ + 4;
  if (of_custom_name && code == sqlstate::kUndefinedObject) return;
  if (failure_ != Failure::None) return;
  if (code != sqlstate::kInsufficientPrivilege || message.contains("plpgsql")) {
    failure_ = Failure::Other;
  } else {
    const bool of_catalog = message.contains("pg_depend") || message.contains("pg_class");
    failure_ = of_catalog ? Failure::TempPrivilege : Failure::Privilege;
  }
}

bool Probe::on_answered() {
  if (between_transactions_ && talk_.queue.status() != 'I') {
    unnamed_.displace();
    talk_.queue.query(Role::Probe, "ROLLBACK");
    return false;
  }
  // Code may read a setting that this role may not read or make.
  if (failure_ == Failure::Privilege && !std::exchange(settings_.if_changed, {}).empty()) {
    talk_.server.pool->lacks_default_probe = true;
    ask();
    return false;
  }
  if (failure_ == Failure::Privilege && between_transactions_ && !first_shown_ &&
      (asked_ & effect::kSettings) != 0) {
    talk_.server.pool->lacks_settings_probe = true;
    ask();
    return false;
  }
  if (failure_ == Failure::TempPrivilege && between_transactions_) {
    talk_.server.pool->lacks_temp_probe = true;
    ask();
    return false;
  }
  // Its schema would pin every later client too.
  talk_.server.tainted |= talk_.server.pool->lacks_temp_probe && !findings_.temp_objects.empty();
  running_ = false;
  return true;
}

}  // namespace cistern
