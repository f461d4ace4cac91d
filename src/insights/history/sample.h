#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "insights/history/dimension.h"
#include "insights/history/session.h"
#include "insights/history/traffic.h"

namespace cistern::insights {

struct ActiveSessions {
  ByDimension<std::string> names;
  std::int64_t count = 1;
  std::int64_t query_id = 0;
  std::string example;  // the statement with its literals, if the user asked to keep them
};

// What pg_stat_statements counts. A view may take a part of a reading, hence the fractions.
struct Work {
  double calls = 0, rows = 0, time_ms = 0;
  double blocks_hit = 0, blocks_read = 0, blocks_dirtied = 0, temp_blocks = 0;

  static constexpr std::array kFields = {
      &Work::calls,       &Work::rows,           &Work::time_ms,    &Work::blocks_hit,
      &Work::blocks_read, &Work::blocks_dirtied, &Work::temp_blocks};

  void add(const Work& other, double times = 1) {
    for (const auto field : kFields) this->*field += other.*field * times;
  }
};

// The work of one query id since it was last read. It was done in the `length` seconds that start
// `lead` seconds before the sample.
struct StatementWork {
  static constexpr std::int64_t kLongestLead = 20;

  std::int64_t query_id = 0;
  Work work;
  std::int64_t lead = 0;
  std::int64_t length = 1;
};

// A run that auto_explain logged.
struct PlanRun {
  std::string statement;
  std::string plan;
  double time_ms = 0;
  std::int64_t query_id = 0;
};

// What one source saw in one second. All text is valid UTF-8.
struct Sample {
  std::int64_t time = 0;
  std::vector<ActiveSessions> sessions;
  std::vector<std::pair<std::string, double>> metrics;
  std::vector<StatementWork> statements;
  std::vector<PlanRun> plans;
  std::vector<Session> blocking;  // who blocks and who waits, blockers first
  std::vector<Session> culprits;
  TrafficReading traffic;

  void measure(std::string_view metric, double value) { metrics.emplace_back(metric, value); }
  void measure(std::string_view metric, std::string_view label, double value) {
    metrics.emplace_back(std::string(metric).append(":").append(label), value);
  }
};

// The stored names of the metrics. Counters are stored as rates a second.
namespace metric {

inline constexpr std::string_view kSamples = "samples";  // 1 for each second sampled
inline constexpr std::string_view kOutage = "outage";    // 1 for each try that failed
// The recorder adds these beside kSamples and kPoolerSamples. Format 1 lacks them.
inline constexpr std::string_view kFilterableSamples = "filterable_samples";
inline constexpr std::string_view kFilterablePoolerSamples = "filterable_pooler_samples";
inline constexpr std::string_view kCpus = "cpus";
inline constexpr std::string_view kCommits = "xact_commit";
inline constexpr std::string_view kSessions = "sessions";
inline constexpr std::string_view kBackends = "numbackends";
inline constexpr std::string_view kMaxConnections = "max_connections";
inline constexpr std::string_view kBlocksRead = "blks_read";
inline constexpr std::string_view kFailedLogins = "failed_logins";
// Means over the minute before each sample, whose highest survives any summing.
inline constexpr std::string_view kSessionsOverMinute = "sessions_over_minute";
inline constexpr std::string_view kFailedLoginsOverMinute = "failed_logins_over_minute";
inline constexpr std::string_view kStatementReadings = "statement_readings";
inline constexpr std::string_view kBlocked = "blocked_sessions";
inline constexpr std::string_view kLongIdle = "long_idle_transactions";
// These two are counts since the sample before.
inline constexpr std::string_view kTransactions = "transactions";  // without our own
inline constexpr std::string_view kWriteTransactions = "write_transactions";
inline constexpr std::string_view kReplicationLag = "replication_lag_seconds";

inline constexpr std::string_view kPoolerSamples = "pooler_samples";
inline constexpr std::string_view kPoolerOutage = "pooler_outage";  // labelled with the pooler
inline constexpr std::string_view kPoolerClients = "pooler_clients";
inline constexpr std::string_view kPoolerWaiting = "pooler_waiting";
inline constexpr std::string_view kPoolerServersActive = "pooler_servers_active";
inline constexpr std::string_view kPoolerLongestWait = "pooler_longest_wait_ms";
inline constexpr std::string_view kPoolerWaitTime = "pooler_wait_ms";
inline constexpr std::string_view kPoolerTransactions = "pooler_transactions";
inline constexpr std::string_view kPoolerPins = "pooler_pins";
// Counts since the sample before, labelled with the pooler's name for a standby, or kWriter.
inline constexpr std::string_view kRoutedReads = "routed_reads";
inline constexpr std::string_view kWriter = "writer";

// Labelled with the pool, and measured only in seconds when it was full and clients waited.
inline constexpr std::string_view kFullPoolWaiting = "full_pool_waiting";
inline constexpr std::string_view kFullPoolServers = "full_pool_servers";
inline constexpr std::string_view kFullPoolPins = "full_pool_pins";
// Labelled with the pool, a colon and the reason.
inline constexpr std::string_view kFullPoolPinsByReason = "full_pool_pin_reason";
// Labelled with the pool, a colon and the name of a setting that it had reached, or one of the
// four below.
inline constexpr std::string_view kFullPoolLimit = "full_pool_limit";
inline constexpr std::string_view kNoLimit = "none";
inline constexpr std::string_view kClassPrefix = "class=";  // and then that of those who waited
inline constexpr std::string_view kAutoSize = "auto";       // the size that it had chosen
inline constexpr std::string_view kAutoCeiling = "auto_ceiling";  // all that its host has room for

inline constexpr std::string_view kCacheHits = "cache_hits";
inline constexpr std::string_view kCacheHitTime = "cache_hit_ms";
inline constexpr std::string_view kCacheMisses = "cache_misses";    // that needed a disk
inline constexpr std::string_view kStorageReads = "storage_reads";  // with those from the OS cache
inline constexpr std::string_view kStorageReadTime = "storage_read_ms";

}  // namespace metric
}  // namespace cistern::insights
