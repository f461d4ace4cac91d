#pragma once

#include <array>
#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

namespace cistern::insights {

// What load can be split by. The stored format depends on this order. Wait is last because every
// other dimension is stored paired with it.
enum class Dimension : std::uint8_t { Sql, User, Host, Application, Database, Wait };
inline constexpr std::size_t kPairedDimensions = 5;
inline constexpr std::array<std::string_view, 6> kDimensionNames = {
    "sql", "user", "host", "application", "database", "wait"};

// Waits are named "Class:Event". These two are ours.
inline constexpr std::string_view kCpuWait = "CPU";
inline constexpr std::string_view kPoolerWait = "Pooler:WaitingForServer";

struct ActiveSessions {
  std::string wait;
  std::array<std::string, kPairedDimensions> names;  // by Dimension
  std::int64_t count = 1;
  std::int64_t query_id = 0;
  std::string example;  // the statement with its literals, if the user asked to keep them
};

// What pg_stat_statements counted for one query id since it was last read.
struct StatementWork {
  std::int64_t query_id = 0;
  std::int64_t calls = 0;
  std::int64_t rows = 0;
  double time_ms = 0;

  void add(const StatementWork& other) {
    calls += other.calls;
    rows += other.rows;
    time_ms += other.time_ms;
  }
};

// What one source saw in one second. All text is valid UTF-8.
struct Sample {
  std::int64_t time = 0;
  std::vector<ActiveSessions> sessions;
  std::vector<std::pair<std::string, double>> metrics;
  std::vector<StatementWork> statements;

  void measure(std::string_view metric, double value) { metrics.emplace_back(metric, value); }
  void measure(std::string_view metric, std::string_view label, double value) {
    metrics.emplace_back(std::string(metric).append(":").append(label), value);
  }
};

// The stored names of the metrics. Counters are stored as rates a second.
namespace metric {

inline constexpr std::string_view kSamples = "samples";  // 1 for each second sampled
inline constexpr std::string_view kCpus = "cpus";
inline constexpr std::string_view kCommits = "xact_commit";
inline constexpr std::string_view kSessions = "sessions";
inline constexpr std::string_view kBackends = "numbackends";
inline constexpr std::string_view kMaxConnections = "max_connections";
inline constexpr std::string_view kBlocksRead = "blks_read";
inline constexpr std::string_view kFailedLogins = "failed_logins";

inline constexpr std::string_view kPoolerSamples = "pooler_samples";
inline constexpr std::string_view kPoolerClients = "pooler_clients";
inline constexpr std::string_view kPoolerWaiting = "pooler_waiting";
inline constexpr std::string_view kPoolerServersActive = "pooler_servers_active";
inline constexpr std::string_view kPoolerLongestWait = "pooler_longest_wait_ms";
inline constexpr std::string_view kPoolerWaitTime = "pooler_wait_ms";
inline constexpr std::string_view kPoolerTransactions = "pooler_transactions";
inline constexpr std::string_view kPoolerPins = "pooler_pins";

// Labelled with the pool, and measured only in seconds when it was full and clients waited.
inline constexpr std::string_view kFullPoolWaiting = "full_pool_waiting";
inline constexpr std::string_view kFullPoolServers = "full_pool_servers";
inline constexpr std::string_view kFullPoolPins = "full_pool_pins";
// Labelled with the pool, a colon and the reason.
inline constexpr std::string_view kFullPoolPinsByReason = "full_pool_pin_reason";

inline constexpr std::string_view kCacheHits = "cache_hits";
inline constexpr std::string_view kCacheHitTime = "cache_hit_ms";
inline constexpr std::string_view kCacheMisses = "cache_misses";    // that needed a disk
inline constexpr std::string_view kStorageReads = "storage_reads";  // with those from the OS cache
inline constexpr std::string_view kStorageReadTime = "storage_read_ms";

}  // namespace metric
}  // namespace cistern::insights
