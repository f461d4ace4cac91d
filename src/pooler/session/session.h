#pragma once

#include <absl/container/flat_hash_map.h>

#include <array>
#include <cstdint>
#include <memory>
#include <string>
#include <vector>

#include "pooler/config/keywords.h"
#include "pooler/session/histogram.h"
#include "pooler/session/parameters.h"
#include "pooler/session/statement.h"

// What the pooler knows of each side of a conversation: plain data, which a Link brings together.

namespace cistern {

// The configuration that a conversation follows.
struct SessionRules {
  PoolMode mode = PoolMode::Session;
  bool tracking = false;
  bool simple_protocol = true;
  int max_prepared_statements = 0;
  std::size_t max_session_state = 0;
  std::size_t max_packet_size = 0x8000'0000;
  std::vector<std::string> state_functions;     // in lower case, without their schemas
  std::vector<std::string> tracked_parameters;  // in lower case; followed even without tracking

  // Whether prepared statements are the pooler's, and not the server's.
  bool translates() const {
    return mode != PoolMode::Session && (tracking || max_prepared_statements > 0);
  }
};

// An error that ends a client's connection.
struct Refusal {
  std::string code;
  std::string message;
};

struct ClientSession {
  std::uint64_t id = 0;

  // Settings are named in lower case, and hold what differs from a new server's defaults.
  Parameters startup;
  Parameters settings;
  // The ParameterStatus values that the client has been told: at login, and by now.
  std::shared_ptr<const Parameters> reported_at_login;
  std::shared_ptr<const Parameters> reported;

  absl::flat_hash_map<std::string, std::shared_ptr<Statement>> statements;
  std::size_t statement_bytes = 0;
  std::string unnamed;  // the last Parse of the unnamed statement, from its SQL on; empty if none

  std::vector<std::string> channels;  // sorted, in the server's encoding

  std::uint64_t sequence_server = 0;  // the server that has this client's currval and lastval
  std::uint64_t wants_server = 0;     // the same, if SQL may have set them there
  bool reads_sequences = false;

  bool tls = false;
  bool awaits_sync = false;  // after an error, requests are dropped up to the next Sync
  std::size_t unread = 0;    // bytes still to come of a request that is being dropped

  std::size_t state_bytes() const {
    return settings.bytes() + statement_bytes + channels.size() * (kMaxNameLength + 1);
  }
};

struct ServerSession {
  std::uint64_t id = 0;
  std::uint32_t pid = 0;
  std::string user;
  Parameters settings;  // what has been SET, as in ClientSession
  Parameters reported;
  std::uint64_t sequence_owner = 0;  // the only client since DISCARD SEQUENCES, or 0
  ServerStatements statements;
  bool spoilt = false;  // fit only for its present client
};

enum class Pin : std::uint8_t {
  TempObject,
  AdvisoryLock,
  HeldCursor,
  Load,
  Function,
  Sequence,
  FailedProbe,
  Other,
};
constexpr std::array<std::string_view, 8> kPinNames{"temp_object",  "advisory_lock", "held_cursor",
                                                    "load",         "function",      "sequence",
                                                    "failed_probe", "other"};

// What a pool counts. Each worker has its own, and they are summed when read.
// admin/stat_table.h gives each its columns and its metric.
enum class Stat : std::uint8_t {
  ServerAssignments,
  Transactions,
  Queries,
  BytesReceived,
  BytesSent,
  TransactionTime,  // times are in microseconds
  QueryTime,
  WaitTime,
  ClientParses,
  ServerParses,
  Binds,
  ClientLogins,
  TlsQueries,
  WaitFailures,
  ClientErrors,
};
constexpr std::size_t kStatCount = 15;

struct Stats {
  std::array<std::uint64_t, kStatCount> counts{};
  std::array<std::uint64_t, kPinNames.size()> pins{};
  std::array<Histogram, 3> histograms{};  // of the times, in their order

  static constexpr std::size_t histogram_of(Stat time) {
    return static_cast<std::size_t>(time) - static_cast<std::size_t>(Stat::TransactionTime);
  }
  void observe(Stat time, Duration duration, std::uint64_t times = 1) {
    (*this)[time] += times * duration.count();
    histograms[histogram_of(time)].add(duration, times);
  }

  std::uint64_t& operator[](Stat stat) { return counts[static_cast<std::size_t>(stat)]; }
  std::uint64_t operator[](Stat stat) const { return counts[static_cast<std::size_t>(stat)]; }
  Stats& operator+=(const Stats& other) {
    for (std::size_t i = 0; i < counts.size(); ++i) counts[i] += other.counts[i];
    for (std::size_t i = 0; i < pins.size(); ++i) pins[i] += other.pins[i];
    for (std::size_t i = 0; i < histograms.size(); ++i) histograms[i] += other.histograms[i];
    return *this;
  }
};

}  // namespace cistern
