#pragma once

#include <cstddef>
#include <cstdint>
#include <expected>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "pooler/config/keywords.h"

// The lines of [databases], [users], [classes] and [peers]. An empty string or optional means "not
// set". resolve_pool_settings() applies the fallbacks.

namespace cistern {

struct DatabaseConfig {
  std::string name;    // what clients ask for; "*" for the fallback entry
  std::string dbname;  // on the server; empty only in a fallback entry that names none
  // Names, addresses, or socket folders (starting with / or @). Empty means unix_socket_dir.
  std::vector<std::string> hosts;
  std::vector<std::uint16_t> ports{5432};              // one for all hosts, or one for each
  std::optional<LoadBalanceHosts> load_balance_hosts;  // round-robin if not set
  std::string user;                                    // forced on every client
  std::string password;                                // the forced user's, as stored text
  std::string password_command;
  std::optional<TargetSessionAttrs> target_session_attrs;  // any if not set
  std::optional<Duration> max_replica_lag;
  std::optional<ReadFrom> read_from;  // the writer if not set
  std::optional<ReadConsistency> read_consistency;

  std::string auth_user;
  std::string auth_query;
  std::string auth_dbname;  // may be "pgbouncer", which a login that needs it must refuse

  std::string client_encoding;
  std::string datestyle;
  std::string timezone;
  std::string application_name;
  std::string connect_query;

  std::optional<PoolMode> pool_mode;
  std::optional<int> pool_size;  // or kAutoPoolSize, here and for a user
  std::optional<int> min_pool_size;
  std::optional<int> reserve_pool_size;
  std::optional<int> max_pinned_servers;
  std::optional<int> max_db_connections;
  std::optional<int> max_db_client_connections;
  std::optional<Duration> server_lifetime;
  std::optional<Duration> query_wait_timeout;
  std::optional<bool> session_tracking;
  std::vector<std::string> session_state_functions;  // besides the global ones
  std::optional<Tristate> shared_pipelines;

  std::uint16_t port_of(std::size_t host) const { return ports[ports.size() == 1 ? 0 : host]; }
  TargetSessionAttrs target() const {
    return target_session_attrs.value_or(TargetSessionAttrs::Any);
  }

  bool reads_from_standbys() const { return read_from == ReadFrom::Standbys; }

  // Whether a server connection made for `other` is as good as one made for this entry: the same
  // hosts, database, login, startup parameters and connect_query.
  bool same_server_as(const DatabaseConfig& other) const;

  bool operator==(const DatabaseConfig&) const = default;
};

struct UserConfig {
  std::string name;
  std::string password_command;
  std::optional<PoolMode> pool_mode;
  std::optional<int> pool_size;
  std::optional<int> reserve_pool_size;
  std::optional<int> max_user_connections;
  std::optional<int> max_user_client_connections;
  std::optional<Duration> query_timeout;
  std::optional<Duration> query_wait_timeout;
  std::optional<Duration> transaction_timeout;
  std::optional<Duration> idle_transaction_timeout;
  std::optional<Duration> client_idle_timeout;

  bool operator==(const UserConfig&) const = default;
};

// A request is of the class if it matches one item of each list that is not empty.
struct ClassConfig {
  // Of a sqlcommenter comment.
  struct Tag {
    std::string key;
    std::string value;

    bool operator==(const Tag&) const = default;
  };

  std::string name;
  // A * at the end of one of these, or of a tag's value, stands for any text.
  std::vector<std::string> users;
  std::vector<std::string> databases;
  std::vector<std::string> applications;
  std::vector<Tag> tags;
  std::vector<std::uint64_t> fingerprints;

  int max_servers = 0;  // in each pool; 0 is unlimited
  int weight = 0;       // 0 if not set
  Duration max_wait{};  // 0 is unlimited
  ClassMode mode = ClassMode::Enforce;

  // Whether its requests queue as one group, whatever their applications.
  bool is_group() const { return mode == ClassMode::Enforce && (max_servers > 0 || weight > 0); }

  bool operator==(const ClassConfig&) const = default;
};

inline constexpr int kMaxPeerId = 16383;

struct PeerConfig {
  int id = 0;
  std::string host;  // never empty
  std::uint16_t port = 6432;
  std::optional<int> pool_size;
  bool every_address = false;  // each of the host's addresses is an instance: see peer_discovery

  bool operator==(const PeerConfig&) const = default;
};

// Each parses one `name = options` line, or says everything that is wrong with it.
template <typename Entry>
using ParsedEntry = std::expected<Entry, std::vector<std::string>>;
ParsedEntry<DatabaseConfig> parse_database(std::string_view name, std::string_view options);
ParsedEntry<UserConfig> parse_user(std::string_view name, std::string_view options);
ParsedEntry<ClassConfig> parse_class(std::string_view name, std::string_view options);
ParsedEntry<PeerConfig> parse_peer(std::string_view id, std::string_view options);

// Whether [databases] or [users] has an option of this name.
bool is_database_option(std::string_view key);
bool is_user_option(std::string_view key);

}  // namespace cistern
