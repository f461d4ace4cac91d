#pragma once

#include <cstdint>
#include <map>
#include <mutex>
#include <optional>
#include <set>
#include <string>
#include <vector>

// How things stand right now, as opposed to the history.
namespace cistern::insights {

struct SourceStatus {
  std::string label;  // empty if the source is not in use
  bool up = false;
  std::string error;       // empty while it is up, and before the first try
  std::int64_t since = 0;  // when it last came up or went down
};

// What a cache of one size would have done with the reads so far.
struct CacheSizing {
  std::int64_t size = 0;
  double hit_ratio = 0;
  std::optional<double> time_saved_ms;
};

struct CacheFacts {
  bool installed = false;
  bool has_sizing = false;  // from version 1.1 of the extension
  std::string problem;
  std::int64_t size = 0;  // in bytes, and 0 while it is off
  double seconds = 0;     // for which it has counted
  std::optional<double> time_saved_ms;
  std::int64_t disk_reads = 0;
  std::vector<CacheSizing> curve;  // smallest first
};

struct DatabaseFacts {
  std::string version;
  std::string cluster;             // the same on a primary and its standbys
  std::set<std::string> known_as;  // to poolers
  bool is_standby = false;
  bool is_streaming = false;
  std::optional<double> lag_seconds;
  bool sees_all_sessions = true;
  bool has_statements = false;
  std::string statements_problem;  // why pg_stat_statements, though installed, cannot be read
  CacheFacts cache;
};

struct PoolState {
  std::string database, user, mode;
  std::int64_t clients = 0, waiting = 0, servers_active = 0, servers_idle = 0, pins = 0;
  std::int64_t servers_opening = 0;
  double longest_wait_ms = 0;
};

struct Pin {
  std::string database, user, address, application, reason, fingerprint;
  std::int64_t seconds = 0, server_pid = 0;
};

struct PoolerFacts {
  std::string version;
  bool has_pins = false;
  bool has_queries = false;  // SHOW QUERIES
  std::vector<PoolState> pools;
  std::vector<Pin> pins;                       // the oldest few
  std::map<std::string, std::string> dbnames;  // by the name that clients ask for

  // The server's name for one of the pooler's databases.
  std::string dbname_of(const std::string& database) const {
    const auto found = dbnames.find(database);
    return found == dbnames.end() || found->second.empty() ? database : found->second;
  }
};

struct PoolerStatus {
  SourceStatus source;
  PoolerFacts facts;
};

// Of one server, and the poolers in front of it.
struct Status {
  SourceStatus database, log;
  DatabaseFacts database_facts;
  std::vector<PoolerStatus> poolers;
  std::string log_problem;
  std::string history_error;
  std::int64_t retention = 0;
};

// The Status that the samplers write and the web server reads.
class StatusBoard {
 public:
  Status get() const {
    const std::scoped_lock guard(mutex_);
    return status_;
  }

  template <typename Change>
  void update(Change change) {
    const std::scoped_lock guard(mutex_);
    change(status_);
  }

 private:
  mutable std::mutex mutex_;
  Status status_;
};

}  // namespace cistern::insights
