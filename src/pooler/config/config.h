#pragma once

#include <functional>
#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "pooler/config/entries.h"
#include "pooler/config/hba_file.h"
#include "pooler/config/ldap_options.h"
#include "pooler/config/settings.h"
#include "pooler/config/user_list.h"

namespace cistern {

// A user whom environment variables name.
struct GivenLogin {
  std::string user;
  std::string password;
  std::string database;  // the entry that came with it, if any
};

// A snapshot of the whole configuration; share it as const. load.h makes them.
struct Config {
  Settings settings;
  std::map<std::string, DatabaseConfig, std::less<>> databases;  // without "*"
  std::optional<DatabaseConfig> fallback_database;               // "*"
  std::map<std::string, UserConfig, std::less<>> users;
  std::vector<ClassConfig> classes;  // in the order in which they are tried
  std::map<int, PeerConfig> peers;   // may include our own peer_id

  std::vector<GivenLogin> given_logins;
  UserList user_list;            // auth_file, and those of given_logins that it lacks
  std::vector<HbaRule> hba;      // empty unless auth_type is hba
  std::vector<IdentRule> ident;  // likewise
  LdapOptions ldap;              // auth_ldap_options, when auth_type is ldap

  // The entry for the database that a client asks for: its own, or else the fallback with `name`
  // and `dbname` filled in. The console's database has none.
  std::optional<DatabaseConfig> find_database(std::string_view name) const;
  // The same without a copy, and so with nothing filled in; or null.
  const DatabaseConfig* find_entry(std::string_view name) const;

  // These return null when there is no such user.
  const UserConfig* find_user(std::string_view name) const;
  const std::string* find_secret(std::string_view user) const;

  // Whether the user list, [users], the console's lists, or an HBA or ident rule has this name.
  bool names_user(std::string_view name) const;

  enum class Privilege : std::uint8_t { None, Stats, Admin };
  // What a user who has logged in to the console may do there.
  Privilege privilege_of(std::string_view user) const;
};

// The values in force for one pool. A pool_size, max_ limit or timeout of 0 is unlimited.
struct PoolSettings {
  PoolMode pool_mode{};
  int pool_size = 0;  // with `auto_size`, the one that it begins with
  bool auto_size = false;
  int min_pool_size = 0;  // as configured: it may exceed pool_size
  int reserve_pool_size = 0;
  int max_pinned_servers = 0;
  int max_db_connections = 0;
  int max_db_client_connections = 0;
  int max_user_connections = 0;
  int max_user_client_connections = 0;
  Duration server_lifetime{};  // 0 closes a server after one use
  Duration query_timeout{};
  Duration query_wait_timeout{};
  Duration transaction_timeout{};
  Duration idle_transaction_timeout{};
  Duration client_idle_timeout{};
  Duration max_replica_lag{};
  LoadBalanceHosts load_balance_hosts{};
  ReadFrom read_from{};
  ReadConsistency read_consistency{};
  bool session_tracking = false;
  Tristate shared_pipelines{};

  bool operator==(const PoolSettings&) const = default;
};

// A user's option beats the database's, which beats the global setting. `user` is the pool's: the
// forced user if there is one. An empty `user` gives the database's own values.
PoolSettings resolve_pool_settings(const Config& config, const DatabaseConfig& database,
                                   std::string_view user);

// The password_command for a login to `database` as `user`, by the same order; empty if there is
// none, or if the database gives that user's password itself.
std::string_view resolve_password_command(const Config& config, const DatabaseConfig& database,
                                          std::string_view user);

}  // namespace cistern
