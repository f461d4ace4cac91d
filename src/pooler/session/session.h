#pragma once

#include <absl/container/flat_hash_map.h>

#include <algorithm>
#include <array>
#include <atomic>
#include <cstdint>
#include <map>
#include <memory>
#include <string>
#include <vector>

#include "pooler/config/keywords.h"
#include "pooler/session/histogram.h"
#include "pooler/session/parameters.h"
#include "pooler/session/residue.h"
#include "pooler/session/statement.h"

// What the pooler knows of each side of a conversation: plain data, which a Link brings together.

namespace cistern {

// The configuration that a conversation follows.
struct SessionRules {
  PoolMode mode = PoolMode::Session;
  bool tracking = false;
  bool closes_foreign_connections = false;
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

// What currval and lastval give a client.
struct SequenceValues {
  std::optional<std::int64_t> last;
  std::map<std::uint32_t, std::int64_t> current;  // by the sequence's OID

  bool empty() const { return !last && current.empty(); }
  bool operator==(const SequenceValues&) const = default;
};

// Whether a client has been told that its transaction went with its server.
enum class Loss : std::uint8_t { None, Untold, Told };

// The state that few clients have.
struct RareState {
  // Custom settings that it has set for a transaction, which are empty ever after. The value is "?"
  // where code may or may not have done so.
  Parameters defined;
  std::vector<std::string> libraries;    // in the order of their LOADs
  std::vector<std::string> temp_tables;  // see TempTables
  SequenceValues sequences;
  std::uint64_t wants_server = 0;    // its `sequence_server`, if SQL may have set them there
  std::optional<ServerNeeds> needs;  // set when a server did not suit its next request
  std::string opening;               // of a transaction that is between two servers; see Opening
  // The ParameterStatus values from before its open transaction, if that has changed any.
  std::shared_ptr<const Parameters> reverted;
  bool restore_failed = false;  // on the last server that it was given
  Loss loss = Loss::None;
  bool rereads = false;  // its request may have run on a server that was lost, so must not write
};

struct ClientSession {
  // The ids of the pooler's own conversations. A bystander's takes the server as it finds it, and
  // leaves it its last client's.
  static constexpr std::uint64_t kOwn = UINT64_MAX;
  static constexpr std::uint64_t kBystander = UINT64_MAX - 1;

  std::uint64_t id = 0;
  std::uint32_t pid = 0;  // the process id that it was given at login
  bool tls = false;
  bool awaits_sync = false;  // after an error, requests are dropped up to the next Sync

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
  std::unique_ptr<RareState> rare_state;

  std::size_t unread = 0;  // bytes still to come of a request that is being dropped

  const RareState& rare() const {
    static const RareState none;
    return rare_state ? *rare_state : none;
  }
  RareState& change_rare() {
    if (!rare_state) rare_state = std::make_unique<RareState>();
    return *rare_state;
  }
  std::size_t state_bytes() const {
    return settings.bytes() + statement_bytes + channels.size() * (kMaxNameLength + 1) +
           rare().defined.bytes();
  }
};

// What connect_query and login triggers left on a new server besides its settings, which every
// client finds there.
struct Baseline {
  std::size_t temp_objects = 0;
  std::size_t advisory_locks = 0;
  std::size_t held_cursors = 0;
  std::vector<std::string> statements;
  // Every setting is known and could be made again after RESET ALL, and no table has rows.
  bool resettable = true;
  bool has_private_state = false;  // such as a dblink connection

  bool has_statement(std::string_view name) const {
    return std::ranges::find(statements, name) != statements.end();
  }
  // If so, any rows there are a client's.
  bool has_empty_tables() const { return resettable && temp_objects > 0; }
  bool outlasts_discard() const {
    return resettable && temp_objects + advisory_locks + held_cursors + statements.size() == 0;
  }
};

class KnowledgeStore;
class ProcessRegistry;

// What all the conversations of one pool share, on any thread.
struct SessionContext {
  KnowledgeStore& knowledge;
  ProcessRegistry& processes;

  // Learnt when the server refuses them to the pool's role. Each has a slower way round it.
  std::atomic<bool> lacks_set_config{false};
  std::atomic<bool> lacks_unlock{false};
  std::atomic<bool> lacks_reseed{false};
  std::atomic<bool> lacks_disconnect{false};  // of postgres_fdw
  std::atomic<bool> lacks_settings_probe{false};
  std::atomic<bool> lacks_default_probe{false};  // see AskedSettings::if_changed
  std::atomic<bool> lacks_temp_probe{false};
  std::atomic<bool> lacks_catalog{false};
};

struct ServerSession {
  std::uint64_t id = 0;
  std::uint32_t pid = 0;
  std::string user;
  Parameters settings;  // what has been SET, as in ClientSession
  Parameters reported;
  int version = 0;  // the major one
  bool has_plpgsql = false;
  SessionContext* pool = nullptr;
  Baseline baseline;
  Parameters defined_at_login;  // custom settings that the role or the database has defaults for
  Residue residue;
  ServerStatements statements;
  std::vector<std::string> temp_tables;  // see TempTables

  std::uint64_t last_client = 0;
  effect::Flags ran = 0;            // the effects of the requests since it was last scrubbed
  std::uint64_t catalog_epoch = 0;  // by which those were known
  bool has_plans = false;           // functions may have kept some
  bool inherits_plans = false;      // from before `last_client` came
  // Whose requests have named relations or functions since then: a client's, or for several, kOwn.
  std::uint64_t reader = 0;
  // The client for whom others' prepared statements have been swept, if no other has come since.
  std::uint64_t swept_for = 0;

  bool has_sequence_values = false;
  bool has_sequence_cache = false;
  std::uint64_t cache_epoch = 0;                  // the database's sequence_epoch when it got that
  std::uint64_t sequence_owner = 0;               // the only client whose values those are, or 0
  std::vector<std::uint32_t> readable_sequences;  // those of its values that have been read here

  bool tainted = false;     // fit only for its present client
  bool has_link = false;    // likewise, until a probe finds no connection of dblink
  bool on_standby = false;  // of a pool whose clients are the writer's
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
  PrivilegedSetting,
  LongStatement,
  Link,
};
constexpr auto kPinNames = std::to_array<std::string_view>(
    {"temp_object", "advisory_lock", "held_cursor", "load", "function", "sequence", "failed_probe",
     "other", "privileged_setting", "long_statement", "dblink"});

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
