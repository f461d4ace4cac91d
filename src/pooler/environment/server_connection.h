#pragma once

#include <expected>
#include <stop_token>

#include "pooler/auth/scram_keys.h"
#include "pooler/auth/secret.h"
#include "pooler/cluster/host_state.h"
#include "pooler/environment/active_config.h"
#include "pooler/io/stream.h"
#include "pooler/wire/address.h"

namespace cistern {

// What goes into opening a connection to PostgreSQL, and what comes out.

// Where a server is.
struct Endpoint {
  std::string host;  // as configured: a name, an address or a socket directory
  Address address;
};

// What clients have proved about a user, for logging in to the server as that user.
struct LearntCredentials {
  std::string secret;  // from auth_query, PAM or LDAP
  std::optional<ScramKeys> keys;
};

struct DialPlan {
  std::uint64_t id = 0;  // of the server, for the log
  ConfigPtr config;
  DatabaseConfig database;
  std::string user;
  LearntCredentials learnt;
  std::string host;
  std::uint16_t port = 0;
  std::optional<Address> address;  // if set, the only one of the host's to try
  Duration timeout{};              // for each address
  Parameters replication;          // if any, the startup parameters of a replication connection
  std::uint64_t access_epoch = 0;  // see Directory
  bool ask_max_connections = false;
  bool ask_uptime = false;
  bool host_check = false;  // it will serve no client
  bool quiet = false;       // one of many attempts, whose outcome the caller logs
  // Once this is set, no login begins, and one that has begun is cut off.
  std::stop_token abandoned;
};

// What PostgreSQL would have made of a pool's login, when it was last asked.
struct Access {
  bool checkable = false;
  Time asked_at;
  std::uint64_t epoch = 0;  // see Directory::access_epoch
  std::optional<Refusal> denial;
  bool expired = false;  // the role's password
};

// What a new server connection is like, which is what a client is told at login.
struct Defaults {
  Parameters reported;
  Parameters settings;  // what connect_query and login triggers have set
  Baseline baseline;
  Parameters defined;             // custom settings that the role or the database has defaults for
  std::uint64_t fingerprint = 0;  // of all their defaults
  bool has_plpgsql = false;
  bool by_password = false;
  Access access;  // as of the login

  // With read_from=standbys: a hash of kAnswerSettings and of the OIDs of its database and its
  // role, and some facts among those settings.
  std::uint64_t answer_settings = 0;
  bool reads_committed = false;
  bool serializable = false;
  bool has_usual_wal_pages = false;
  // What the role or the database has for cistern.route and cistern.read_consistency.
  std::string read_route;
  std::string read_consistency;
  // A hash of its host's start time, which tells the hosts behind one address apart.
  std::uint64_t postmaster = 0;

  // The same for servers that answer alike. A standby can make no temporary table.
  std::uint64_t likeness() const { return (fingerprint ^ answer_settings) + baseline.temp_objects; }
};

// What never changes about a server connection.
struct ServerIdentity {
  std::uint64_t id = 0;
  Endpoint endpoint;
  Address local;
  std::string tls;         // its description, or empty
  std::string cancel_key;  // the body of BackendKeyData
  std::shared_ptr<const Defaults> defaults;
  Time connected_at;
};

// A connection that is logged in and ready for queries.
struct OpenedServer {
  Fd fd;
  std::unique_ptr<Tls> tls;
  ServerIdentity identity;
  int max_connections = 0;         // if it was asked for
  std::optional<Duration> uptime;  // of its host, likewise
};

// Why a server could not be reached, logged in to or asked.
struct DialError {
  Refusal refusal;  // for clients
  Fault fault = Fault::Other;
  std::string detail;  // for operators
  bool timed_out = false;
  bool lacks_secret = false;  // of the kind that the server asks for
  bool wrong_role = false;    // the login worked, but does not suit target_session_attrs

  std::string text() const { return refusal.message + (detail.empty() ? "" : ": " + detail); }
};
using DialResult = std::expected<OpenedServer, DialError>;

// A connection that is to be closed.
struct Departure {
  LooseSocket socket;
  ServerIdentity identity;
  bool cancels = false;       // a query may be running
  bool says_goodbye = false;  // it is between two messages, so Terminate can follow
  std::string label;          // for the log
  // A login to its host, to ask whether a query that is slow to stop is still running.
  std::optional<DialPlan> inquiry;
};

// What a host check asks besides, for the sake of read_from=standbys.
struct HostQuestions {
  bool configuration = false;  // see HostReport
  bool blocked_reads = false;
};

struct HostAnswer {
  HostReport report;
  Address address;
  int max_connections = 0;
  bool may_block_reads = false;  // if that was asked: one waits for a lock, or it will not say
};

// S-0x1f: database/user@address. The number is the server's id.
std::string server_label(std::uint64_t id, std::string_view database, std::string_view user,
                         std::string_view where);

// The first DataRow among whole replies, at its first value. With none, every value is missing.
Reader first_row(std::string_view replies);

// The first ErrorResponse among whole replies.
std::optional<Refusal> first_error(std::string_view replies);

// Whether the configuration holds only a SCRAM secret for this login. That can check a login, but
// not make one.
bool has_only_scram_secret(const Config& config, const DatabaseConfig& database,
                           const std::string& user);
// What the configuration itself holds for a login.
Secret stored_secret(const Config& config, const DatabaseConfig& database, std::string_view user);

}  // namespace cistern
