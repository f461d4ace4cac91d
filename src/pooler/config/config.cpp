#include "pooler/config/config.h"

#include <algorithm>

namespace cistern {
namespace {

// For the options where PgBouncer takes 0 to mean "as the global setting".
template <typename T>
T nonzero_or(const std::optional<T>& option, T global) {
  return option && *option != T{} ? *option : global;
}

}  // namespace

const DatabaseConfig* Config::find_entry(std::string_view name) const {
  if (const auto found = databases.find(name); found != databases.end()) return &found->second;
  return fallback_database && name != kConsoleDatabase ? &*fallback_database : nullptr;
}

std::optional<DatabaseConfig> Config::find_database(std::string_view name) const {
  const DatabaseConfig* entry = find_entry(name);
  if (entry == nullptr) return std::nullopt;
  DatabaseConfig database = *entry;
  database.name = name;
  if (database.dbname.empty()) database.dbname = name;
  return database;
}

Config::Privilege Config::privilege_of(std::string_view user) const {
  const auto listed = [&](const Settings::List& names) {
    return std::ranges::find(names, user) != names.end();
  };
  if (settings.auth_type == AuthType::Any || listed(settings.admin_users)) return Privilege::Admin;
  return listed(settings.stats_users) ? Privilege::Stats : Privilege::None;
}

const UserConfig* Config::find_user(std::string_view name) const {
  const auto found = users.find(name);
  return found == users.end() ? nullptr : &found->second;
}

const std::string* Config::find_secret(std::string_view user) const {
  const auto found = user_list.find(user);
  return found == user_list.end() ? nullptr : &found->second;
}

bool Config::names_user(std::string_view name) const {
  const auto in = [&](const auto& names) { return std::ranges::find(names, name) != names.end(); };
  return user_list.contains(name) || users.contains(name) || in(settings.admin_users) ||
         in(settings.stats_users) ||
         std::ranges::any_of(hba, [&](const HbaRule& rule) { return in(rule.users.names); }) ||
         std::ranges::find(ident, name, &IdentRule::database_user) != ident.end();
}

PoolSettings resolve_pool_settings(const Config& config, const DatabaseConfig& database,
                                   std::string_view user) {
  static const UserConfig no_options;
  const UserConfig* found = config.find_user(user);
  const UserConfig& u = found ? *found : no_options;
  const DatabaseConfig& d = database;
  const Settings& s = config.settings;
  const int size = u.pool_size.value_or(d.pool_size.value_or(s.default_pool_size));
  const int pool_size = size == kAutoPoolSize ? kFirstAutoSize : size;
  const int max_pinned_servers = d.max_pinned_servers.value_or(s.max_pinned_servers);
  return {
      .pool_mode = u.pool_mode.value_or(d.pool_mode.value_or(s.pool_mode)),
      .pool_size = pool_size,
      .auto_size = size == kAutoPoolSize,
      .min_pool_size = d.min_pool_size.value_or(s.min_pool_size),
      .reserve_pool_size =
          u.reserve_pool_size.value_or(d.reserve_pool_size.value_or(s.reserve_pool_size)),
      .max_pinned_servers = max_pinned_servers < 0 ? pool_size : max_pinned_servers,
      .max_db_connections = nonzero_or(d.max_db_connections, s.max_db_connections),
      .max_db_client_connections =
          nonzero_or(d.max_db_client_connections, s.max_db_client_connections),
      .max_user_connections = nonzero_or(u.max_user_connections, s.max_user_connections),
      .max_user_client_connections =
          nonzero_or(u.max_user_client_connections, s.max_user_client_connections),
      .server_lifetime = nonzero_or(d.server_lifetime, s.server_lifetime),
      .query_timeout = nonzero_or(u.query_timeout, s.query_timeout),
      .query_wait_timeout =
          u.query_wait_timeout.value_or(d.query_wait_timeout.value_or(s.query_wait_timeout)),
      .transaction_timeout = nonzero_or(u.transaction_timeout, s.transaction_timeout),
      .idle_transaction_timeout =
          nonzero_or(u.idle_transaction_timeout, s.idle_transaction_timeout),
      .client_idle_timeout = nonzero_or(u.client_idle_timeout, s.client_idle_timeout),
      .max_replica_lag = d.max_replica_lag.value_or(s.max_replica_lag),
      .load_balance_hosts = d.load_balance_hosts.value_or(LoadBalanceHosts::RoundRobin),
      .read_from = d.read_from.value_or(ReadFrom::Writer),
      .read_consistency = d.read_consistency.value_or(s.read_consistency),
      .session_tracking = d.session_tracking.value_or(s.session_tracking),
      .shared_pipelines = d.shared_pipelines.value_or(s.shared_pipelines),
  };
}

std::string_view resolve_password_command(const Config& config, const DatabaseConfig& database,
                                          std::string_view user) {
  if (user == database.user && !database.password.empty()) return {};
  const UserConfig* found = config.find_user(user);
  if (found && !found->password_command.empty()) return found->password_command;
  return database.password_command.empty() ? config.settings.password_command
                                           : database.password_command;
}

}  // namespace cistern
