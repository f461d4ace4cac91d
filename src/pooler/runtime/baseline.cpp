#include "pooler/runtime/baseline.h"

#include <fmt/format.h>

#include "pooler/backend/access.h"
#include "pooler/catalog/knowledge.h"
#include "pooler/catalog/lookup.h"
#include "pooler/config/text.h"
#include "pooler/log/log.h"
#include "pooler/session/probe.h"
#include "pooler/session/server_version.h"
#include "pooler/sql/arguments.h"
#include "pooler/sql/reading.h"
#include "pooler/sql/scanner.h"
#include "pooler/wire/hash.h"
#include "pooler/wire/writer.h"

namespace cistern {
namespace {

class BaselineReader {
 public:
  BaselineReader(const DialPlan& plan, std::string_view label, const RoundTrip& exchange,
                 Defaults& defaults)
      : plan_(plan),
        label_(label),
        exchange_(exchange),
        defaults_(defaults),
        version_(major_version(defaults.reported.find("server_version").value_or(""))) {}

  std::expected<void, DialError> read() {
    const PoolSettings pool = resolve_pool_settings(*plan_.config, plan_.database, plan_.user);
    if (pool.session_tracking && version_ >= kOldestTrackedVersion && !plan_.host_check)
      read_access();
    if (plan_.database.reads_from_standbys() && !plan_.host_check) {
      read_answer_settings();
      read_routing_facts();
    }
    const std::string& connect_query = plan_.database.connect_query;
    if (!connect_query.empty()) {
      query(connect_query);
      if (error_) log_warning("{} error in connect_query: {}", label_, error_->message);
      if (!lost_ && !replies_.ends_with('I')) {
        lost_ = DialError{{std::string(sqlstate::kProtocolViolation),
                           "server login failed: connect_query left a transaction open"},
                          Fault::Rejected};
      }
      code_ += connect_query;
    }
    if (!code_.empty() && !plan_.host_check) probe();
    if (lost_) return std::unexpected(std::move(*lost_));
    if (!defaults_.baseline.resettable && pool.session_tracking &&
        pool.pool_mode != PoolMode::Session) {
      log_warning(
          "{} connect_query or a login trigger fills a temporary table, or makes a setting that "
          "cannot be made again, as its name is computed or it needs a superuser; this server will "
          "be closed instead of reset",
          label_);
    }
    return {};
  }

 private:
  void send(std::string_view requests) {
    auto replies = lost_ ? "" : exchange_(requests);
    if (!replies) lost_ = replies.error();
    replies_ = std::move(replies).value_or("");
    error_ = first_error(replies_);
  }
  void query(std::string_view sql) {
    Buffer request;
    Writer(request, frontend::kQuery).text(sql);
    send(request.view());
  }
  template <typename Visit>
  void for_each_row(Visit visit) const {
    for (std::string_view rest = replies_; const auto message = take_message(rest);) {
      if (message->type == backend::kDataRow) visit(message->body());
    }
  }

  void read_access() {
    query(access_sql(plan_.user));
    const auto row = AccessRow::find(replies_);
    defaults_.access.checkable =
        row || (error_ && error_->code == sqlstate::kInsufficientPrivilege);
    if (!row) {
      query("DO 'BEGIN END'");
      defaults_.has_plpgsql = !error_;
      return;
    }
    defaults_.access.expired = row->expired();
    defaults_.fingerprint = row->fingerprint();
    defaults_.has_plpgsql = row->has_plpgsql;
    for (std::string_view line : text::split(row->defaults, '\n')) {
      const std::string name = text::to_lower(text::take_until(line, "="));
      if (is_custom_setting(name)) defaults_.defined.set(name, "");
    }
    for (const std::string_view function : text::split(row->login_triggers, '\n')) {
      if (!function.empty()) code_ += fmt::format("SELECT {}();", function);
    }
  }

  // SHOW needs no privilege, and takes no snapshot, which a standby may refuse.
  void read_answer_settings() {
    query(fmt::format("SHOW wal_block_size; SHOW {}", fmt::join(kAnswerSettings, "; SHOW ")));
    bool first = true;
    for_each_row([&](std::string_view body) {
      const std::string_view value = Reader(body.substr(2)).value().value_or("");
      if (std::exchange(first, false)) defaults_.has_usual_wal_pages = value == "8192";
      defaults_.reads_committed |= value == "read committed";
      defaults_.serializable |= value == "serializable";
      defaults_.answer_settings = stable_hash(value, defaults_.answer_settings);
    });
  }

  void read_routing_facts() {
    const auto select = [this](std::string_view columns) {
      query(fmt::format("SET TRANSACTION ISOLATION LEVEL READ COMMITTED; SELECT {}", columns));
      return first_row(replies_);
    };
    Reader choices = select(
        "pg_catalog.current_setting('cistern.route', true),"
        " pg_catalog.current_setting('cistern.read_consistency', true)");
    defaults_.read_route = choices.value().value_or("");
    defaults_.read_consistency = choices.value().value_or("");
    defaults_.postmaster =
        stable_hash(select("pg_catalog.pg_postmaster_start_time()").value().value_or(""));
    // A renaming gives a name to another database or role, and ends no connection to a standby.
    // These are asked one by one, as the role may be refused some.
    for (const std::string_view oid :
         {"pg_catalog.quote_ident(session_user)::pg_catalog.regrole::pg_catalog.oid",
          "datid FROM pg_catalog.pg_stat_get_activity(pg_catalog.pg_backend_pid())",
          "oid FROM pg_catalog.pg_database"
          " WHERE datname OPERATOR(pg_catalog.=) pg_catalog.current_database()"}) {
      defaults_.answer_settings =
          stable_hash(select(oid).value().value_or(""), defaults_.answer_settings);
    }
  }

  // Adds what the code's names reach. Returns false if that cannot be found.
  bool resolve(SqlEffects& effects) {
    std::vector<std::string> names;
    if (Knowledge{}.resolve(effects, &names)) return true;
    for (const bool restricted : {false, true}) {
      Lookup lookup(names, {}, version_, restricted);
      error_.reset();
      for (auto sql = lookup.next_query(); sql && !error_ && !lost_; sql = lookup.next_query()) {
        query(*sql);
        for_each_row([&](std::string_view body) { lookup.add_data_row(body); });
      }
      if (error_) continue;
      Knowledge{.looked_up = std::make_shared<Catalog>(std::move(lookup).finish())}.resolve(
          effects);
      return true;
    }
    return false;
  }

  void probe() {
    SqlEffects effects;
    scan_sql(code_, {}, effects);
    Baseline& baseline = defaults_.baseline;
    baseline.resettable =
        version_ >= kOldestTrackedVersion && resolve(effects) && !effects.has(effect::kUntraceable);
    baseline.has_private_state = effects.has(effect::kPrivateState | effect::kLinks);
    scan_arguments(code_, {}, effects);
    std::vector<std::string> names;
    for (const auto kind : {Fact::Kind::Sets, Fact::Kind::MaySet}) {
      effects.for_each(kind, [&](const std::string& name) { names.push_back(name); });
    }
    // What the role may not ask for, it is taken not to have.
    ProbeResult found;
    for (const effect::Flags part :
         {effect::kAnySetting, effect::kTempObjects, effect::kAdvisoryLocks, effect::kHeldCursors,
          effect::kStatements}) {
      if (part != effect::kAnySetting && !effects.has(part)) continue;
      ask(probe_sql(part, {.names = names}, version_), found);
      baseline.resettable &= !error_ || part != effect::kAnySetting;
    }
    drop_default_identity(found.settings, plan_.user, false);
    baseline.resettable &=
        found.privileged.empty() || defaults_.reported.find("is_superuser") == "on";
    baseline.temp_objects = found.temp_objects.size();
    if (baseline.temp_objects > 0) {
      // Nothing would show that a client has changed those rows.
      ProbeResult filled;
      ask(temp_rows_probe(), filled);
      baseline.resettable &= filled.temp_objects.empty();
    }
    baseline.advisory_locks = found.advisory_locks;
    baseline.held_cursors = found.held_cursors;
    defaults_.settings = std::move(found.settings);
  }

  void ask(const std::string& sql, ProbeResult& found) {
    Buffer out;
    ReplyQueue requests(out);
    requests.run(Role::Probe, "BEGIN ISOLATION LEVEL READ COMMITTED");
    requests.run(Role::Probe, sql);
    requests.run(Role::Probe, "COMMIT");
    requests.sync(Role::Probe);
    send(out.view());
    for_each_row([&](std::string_view body) {
      const auto row = read_probe_row(body);
      if (!row) return;
      found.add(*row);
      if (row->kind == ProbeRow::Kind::SqlStatement)
        defaults_.baseline.statements.emplace_back(row->name);
    });
    if (const auto error = error_) {
      query("ROLLBACK");
      error_ = error;
    }
  }

  const DialPlan& plan_;
  std::string_view label_;
  const RoundTrip& exchange_;
  Defaults& defaults_;
  int version_;
  std::string code_;  // SQL that does what the login did
  std::string replies_;
  std::optional<Refusal> error_;  // among them
  std::optional<DialError> lost_;
};

}  // namespace

std::expected<void, DialError> read_baseline(const DialPlan& plan, std::string_view label,
                                             const RoundTrip& exchange, Defaults& defaults) {
  return BaselineReader(plan, label, exchange, defaults).read();
}

}  // namespace cistern
