#include "insights/collect/database_probe.h"

#include <fmt/core.h>

#include "insights/collect/normalize.h"
#include "insights/text/encoding.h"
#include "insights/text/escape.h"

namespace cistern::insights {
namespace {

constexpr std::int64_t kOldestServer = 140000;
constexpr std::int64_t kStatementsEvery = 10;  // seconds; the view can have thousands of rows
constexpr std::int64_t kInspectEvery = 60;
constexpr std::size_t kLongestStatementKept = 4096;

// The timeout ends a backend that is stuck on a lock before we give up on it and open another.
constexpr const char* kPreamble =
    "SET LOCAL statement_timeout = 4000; SET LOCAL search_path = pg_catalog; ";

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
        WHERE extname = 'cistern_cache') AS cache_schema)sql";

// Senders of WAL and processes in their main loop call themselves active while they are idle.
constexpr const char* kSampleSql = R"sql(
SELECT wait_event_type, wait_event, query, query_id, usename, datname, application_name,
       backend_type, host(client_addr) AS host, client_port
FROM pg_stat_activity
WHERE state IN ('active', 'fastpath function call') AND pid <> pg_backend_pid()
  AND wait_event_type IS DISTINCT FROM 'Activity'
  AND NOT (backend_type = 'walsender' AND wait_event_type IS NOT DISTINCT FROM 'Client');
SELECT sum(xact_commit) AS commits, sum(sessions) AS sessions, sum(numbackends) AS backends,
       sum(blks_read) AS blocks_read
FROM pg_stat_database)sql";

std::string or_else(std::string text, std::string_view otherwise) {
  return text.empty() ? std::string(otherwise) : std::move(text);
}

std::string wait_name(const std::string& wait_class, const std::string& event) {
  if (wait_class.empty()) return std::string(kCpuWait);
  // The cache has to report its reads as a lock before PostgreSQL 17, and as an extension since.
  return (event == "CisternCacheRead" ? "IO" : wait_class) + ':' + event;
}

}  // namespace

Result<> DatabaseProbe::take(Sample& sample) {
  if (!connection_.is_open()) {
    if (auto opened = connection_.open(); !opened) return opened;
    ticks_ = 0;
    rates_.reset();
    statements_.reset();
  }
  if (ticks_ % kInspectEvery == 0) {
    if (auto inspected = inspect(); !inspected) return inspected;
  }
  const auto results = ask(kSampleSql);
  if (!results) return failure(results.error());
  add_sessions(results->front(), sample);
  add_counters(results->back(), sample);
  if (!cache_schema_.empty()) add_cache_counters(sample);
  if (!extension_.schema.empty() && ticks_ % kStatementsEvery == 0) add_statement_work(sample);
  ++ticks_;
  return {};
}

Result<std::vector<Rows>> DatabaseProbe::ask(const std::string& sql) {
  if (!connection_.is_open()) return failure("the connection was lost");
  return connection_.run(kPreamble + sql);
}

// Extensions and grants can change while we run, so this is repeated.
Result<> DatabaseProbe::inspect() {
  const auto results = ask(kInspectSql);
  if (!results) return failure(results.error());
  const Rows& rows = results->front();
  const bool saw_all = facts_.sees_all_sessions;
  facts_ = {.version = rows.text(0, "version"),
            .sees_all_sessions = rows.raw(0, "sees_all") == "t"};
  facts_.version.resize(std::min(facts_.version.find(' '), facts_.version.size()));
  if (rows.integer(0, "version_number") < kOldestServer) {
    return failure(fmt::format("this is PostgreSQL {}, and 14 or later is needed", facts_.version));
  }
  StatementMeter::Extension extension{std::string(rows.raw(0, "statements_schema")),
                                      rows.raw(0, "toplevel") == "t",
                                      rows.raw(0, "stats_since") == "t"};
  // A grant or an update shows entries that are not new, or shows them in another way.
  if (extension != extension_ || saw_all != facts_.sees_all_sessions) statements_.reset();
  extension_ = std::move(extension);
  cache_schema_ = rows.raw(0, "cache_schema");
  longest_query_ = rows.integer(0, "query_size");
  max_connections_ = rows.number(0, "max_connections");
  return {};
}

void DatabaseProbe::add_sessions(const Rows& rows, Sample& sample) {
  for (int i = 0; i < rows.size(); ++i) {
    const std::string process = fmt::format("({})", rows.text(i, "backend_type"));
    const std::string_view port = rows.raw(i, "client_port"), sql = rows.raw(i, "query");
    const std::int64_t query_id = rows.integer(i, "query_id");
    sample.sessions.push_back(
        {.wait = wait_name(rows.text(i, "wait_event_type"), rows.text(i, "wait_event")),
         .names = {or_else(statement_name(sql, query_id), process),
                   or_else(rows.text(i, "usename"), process),
                   or_else(rows.text(i, "host"), port.empty() ? process : "[local]"),
                   or_else(rows.text(i, "application_name"), port.empty() ? process : "(unnamed)"),
                   or_else(rows.text(i, "datname"), process)},
         .query_id = query_id,
         .example = options_.keep_literals ? shorten(to_utf8(sql), kLongestStatementKept) : ""});
  }
}

std::string DatabaseProbe::statement_name(std::string_view sql, std::int64_t query_id) {
  std::string name = shorten(to_utf8(normalize_sql(sql)), kLongestStatementKept);
  // The server cuts a long statement, at a place that depends on its literals. The query id shows
  // which are the same. (It cuts at a whole character, so up to four bytes early.)
  if (sql.size() + 4 < longest_query_) return name;
  if (!name.ends_with("…")) name += "…";
  if (query_id == 0) return name;
  if (cut_statements_.size() > 5000) cut_statements_.clear();
  return cut_statements_.try_emplace(query_id, std::move(name)).first->second;
}

void DatabaseProbe::add_counters(const Rows& rows, Sample& sample) {
  sample.measure(metric::kSamples, 1);
  if (options_.cpus > 0) sample.measure(metric::kCpus, options_.cpus);
  sample.measure(metric::kBackends, rows.number(0, "backends"));
  sample.measure(metric::kMaxConnections, max_connections_);
  rates_.measure(sample, metric::kCommits, rows.number(0, "commits"));
  rates_.measure(sample, metric::kBlocksRead, rows.number(0, "blocks_read"));
  // The server counts our own login only after our first statement.
  if (ticks_ > 0) rates_.measure(sample, metric::kSessions, rows.number(0, "sessions"));
}

void DatabaseProbe::add_statement_work(Sample& sample) {
  const auto results = ask(StatementMeter::query(extension_));
  facts_.has_statements = results.has_value();
  if (!results) {
    // Each try puts an error in the server's log, so the next waits for inspect().
    facts_.statements_problem = results.error();
    extension_ = {};
    return;
  }
  statements_.measure(results->front(), sample);
}

void DatabaseProbe::add_cache_counters(Sample& sample) {
  const auto results = ask(
      fmt::format("SELECT problem, tier_hits, tier_read_time, storage_reads, storage_read_time, "
                  "storage_reads - os_cache_reads AS misses "
                  "FROM {}.cistern_cache_stats",
                  cache_schema_));
  facts_.has_cache = true;
  facts_.cache_problem = results ? results->front().text(0, "problem") : results.error();
  if (!results) {
    cache_schema_.clear();
    return;
  }
  const Rows& rows = results->front();
  rates_.measure(sample, metric::kCacheHits, rows.number(0, "tier_hits"));
  rates_.measure(sample, metric::kCacheHitTime, rows.number(0, "tier_read_time"));
  rates_.measure(sample, metric::kCacheMisses, rows.number(0, "misses"));
  rates_.measure(sample, metric::kStorageReads, rows.number(0, "storage_reads"));
  rates_.measure(sample, metric::kStorageReadTime, rows.number(0, "storage_read_time"));
}

}  // namespace cistern::insights
