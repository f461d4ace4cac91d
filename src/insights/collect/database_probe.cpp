#include "insights/collect/database_probe.h"

#include <fmt/core.h>

#include <algorithm>

namespace cistern::insights {
namespace {

constexpr std::int64_t kOldestServer = 140000;
constexpr std::int64_t kInspectEvery = 60;  // seconds

// The timeout ends a backend that is stuck on a lock before we give up on it and open another.
constexpr const char* kPreamble =
    "SET LOCAL statement_timeout = 4000; SET LOCAL search_path = pg_catalog; "
    "SET LOCAL jit = off; ";

constexpr const char* kInspectSql = R"sql(
SELECT current_setting('server_version') AS version,
       current_setting('server_version_num') AS version_number,
       current_setting('max_connections') AS max_connections,
       (SELECT setting FROM pg_settings WHERE name = 'track_activity_query_size') AS query_size,
       pg_has_role('pg_read_all_stats', 'USAGE') AS sees_all,
       (SELECT extnamespace::regnamespace FROM pg_extension
        WHERE extname = 'pg_stat_statements') AS statements_schema,
       EXISTS (SELECT FROM pg_proc WHERE proname = 'pg_stat_statements'
               AND 'toplevel' = ANY (proargnames)) AS toplevel,
       EXISTS (SELECT FROM pg_proc WHERE proname = 'pg_stat_statements'
               AND 'stats_since' = ANY (proargnames)) AS stats_since,
       (SELECT extnamespace::regnamespace FROM pg_extension
        WHERE extname = 'cistern_cache') AS cache_schema,
       EXISTS (SELECT FROM pg_class JOIN pg_extension ON extnamespace = relnamespace
               WHERE extname = 'cistern_cache' AND relname = 'cistern_cache_sizing') AS cache_sizing,
       has_function_privilege('pg_control_system()', 'EXECUTE') AS tells_cluster)sql";

constexpr const char* kCountersSql = R"sql(
SELECT sum(xact_commit) AS commits, sum(xact_rollback) AS rollbacks, sum(sessions) AS sessions,
       sum(numbackends) AS backends, sum(blks_read) AS blocks_read,
       pg_snapshot_xmax(pg_current_snapshot()) AS next_xid, pg_is_in_recovery() AS standby
FROM pg_stat_database)sql";

// What was received may end inside a record, which cannot be replayed yet. The startup process then
// waits for more.
constexpr const char* kStandbySql = R"sql(
SELECT EXISTS (SELECT FROM pg_stat_wal_receiver WHERE status = 'streaming') AS streaming,
       pg_last_wal_replay_lsn() >= pg_last_wal_receive_lsn()
         OR EXISTS (SELECT FROM pg_stat_activity
                    WHERE backend_type = 'startup' AND wait_event = 'RecoveryWalStream') AS replayed,
       date_part('epoch', now() - pg_last_xact_replay_timestamp()) AS since_commit)sql";

}  // namespace

Result<> DatabaseProbe::take(Sample& sample) {
  auto outcome = sample_server(sample);
  if (!outcome) {
    sample = {.time = sample.time};
    sample.measure(metric::kOutage, 1);
  }
  return outcome;
}

SourceStatus& DatabaseProbe::publish(Status& status) const {
  DatabaseFacts& facts = status.database_facts = facts_;
  facts.has_statements = statements_.works();
  facts.statements_problem = statements_.problem();
  facts.known_as = activity_.known_as();
  facts.cache = cache_.facts();
  return status.database;
}

Result<> DatabaseProbe::sample_server(Sample& sample) {
  const Ask asker = [this](const std::string& sql) { return ask(sql); };
  Result<> outcome = connection_.is_open() ? Result<>() : connect();
  if (outcome && ticks_ % kInspectEvery == 0) outcome = inspect();
  if (outcome) outcome = activity_.measure(asker, longest_query_, sample);
  if (outcome) outcome = add_counters(sample);
  if (!outcome) return outcome;
  if (!facts_.sees_all_sessions) {
    // Zero would say that there were none.
    std::erase_if(sample.metrics, [](const auto& entry) {
      return entry.first == metric::kBlocked || entry.first == metric::kLongIdle;
    });
  }
  add_replication_lag(sample);
  cache_.measure(asker, sample);
  statements_.measure(asker, sample);
  ++ticks_;
  return {};
}

Result<> DatabaseProbe::connect() {
  ticks_ = 0;
  rates_.reset();
  statements_.use({});
  cache_ = {};
  return connection_.open();
}

Result<std::vector<Rows>> DatabaseProbe::ask(const std::string& sql) {
  if (!connection_.is_open()) return failure("the connection was lost");
  ++own_transactions_;
  return connection_.run(kPreamble + sql);
}

// Extensions and grants can change while we run, so this is repeated.
Result<> DatabaseProbe::inspect() {
  const auto results = ask(kInspectSql);
  if (!results) return failure(results.error());
  const Rows& rows = results->front();
  const auto holds = [&](const char* column) { return rows.raw(0, column) == "t"; };
  facts_ = {.version = rows.text(0, "version"), .sees_all_sessions = holds("sees_all")};
  facts_.version.resize(std::min(facts_.version.find(' '), facts_.version.size()));
  if (rows.integer(0, "version_number") < kOldestServer) {
    return failure(fmt::format("this is PostgreSQL {}, and 14 or later is needed", facts_.version));
  }
  statements_.use({std::string(rows.raw(0, "statements_schema")), holds("toplevel"),
                   holds("stats_since"), holds("sees_all")});
  cache_.use(std::string(rows.raw(0, "cache_schema")), holds("cache_sizing"));
  tells_lag_ = true;  // until it refuses
  longest_query_ = rows.integer(0, "query_size");
  max_connections_ = rows.number(0, "max_connections");
  if (!holds("tells_cluster")) return {};
  if (const auto control = ask("SELECT system_identifier FROM pg_control_system()")) {
    facts_.cluster = control->front().text(0, "system_identifier");
  }
  return {};
}

Result<> DatabaseProbe::add_counters(Sample& sample) {
  const auto results = ask(kCountersSql);
  if (!results) return failure(results.error());
  const auto number = [&](const char* column) { return results->front().number(0, column); };
  facts_.is_standby = results->front().raw(0, "standby") == "t";
  sample.measure(metric::kSamples, 1);
  if (options_.cpus > 0) sample.measure(metric::kCpus, options_.cpus);
  sample.measure(metric::kBackends, number("backends"));
  sample.measure(metric::kMaxConnections, max_connections_);
  rates_.measure(sample, metric::kCommits, number("commits"));
  rates_.measure(sample, metric::kBlocksRead, number("blocks_read"));

  const double own = std::exchange(own_transactions_, 0);
  if (const auto all =
          rates_.growth(metric::kTransactions, number("commits") + number("rollbacks"))) {
    sample.measure(metric::kTransactions, *all - own);
  }
  const auto writes = rates_.growth(metric::kWriteTransactions, number("next_xid"));
  if (writes && !facts_.is_standby) sample.measure(metric::kWriteTransactions, *writes);

  // The server counts our own login only after our first statement.
  if (ticks_ == 0) return {};
  if (const auto rate = rates_.measure(sample, metric::kSessions, number("sessions"))) {
    sessions_.measure(sample, metric::kSessionsOverMinute, *rate);
  }
  return {};
}

// The last commit that it replayed may be old only because the primary was idle, so the lag is
// never taken as longer than the time since the standby had all there was.
void DatabaseProbe::add_replication_lag(Sample& sample) {
  facts_.lag_seconds.reset();
  if (!facts_.is_standby || !tells_lag_) return;
  const auto results = ask(kStandbySql);
  tells_lag_ = results.has_value();
  if (!results) return;
  const Rows& rows = results->front();
  const Instant now = Instant::clock::now();
  facts_.is_streaming = rows.raw(0, "streaming") == "t";
  if (facts_.is_streaming && rows.raw(0, "replayed") == "t") caught_up_ = now;
  std::vector<double> bounds;
  if (caught_up_) bounds.push_back(std::chrono::duration<double>(now - *caught_up_).count());
  if (!rows.raw(0, "since_commit").empty()) bounds.push_back(rows.number(0, "since_commit"));
  if (bounds.empty()) return;
  facts_.lag_seconds = std::max(std::ranges::min(bounds), 0.0);
  sample.measure(metric::kReplicationLag, *facts_.lag_seconds);
}

}  // namespace cistern::insights
