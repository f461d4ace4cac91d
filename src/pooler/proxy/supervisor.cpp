#include "pooler/proxy/supervisor.h"

#include "pooler/log/log.h"
#include "pooler/proxy/proxy.h"

namespace cistern {

Supervisor::Supervisor(Proxy& proxy)
    : proxy_(proxy),
      watch_(proxy, hosts_, [this](const HostList& list) { follow_hosts(list); }),
      closer_(proxy, [this](TendedPool& pool) { opener_.grow_after_others(pool); }) {}

TendedPool& Supervisor::tended(const std::shared_ptr<Route>& route) {
  if (!knows_hosts_) configure_hosts(nullptr);
  const auto [entry, is_new] = pools_.try_emplace(route.get());
  if (is_new) {
    entry->second.route = route;
    entry->second.active_at = proxy_.now();
    configure(entry->second);
    if (entry->second.hosts) watch_.retry_logins(*entry->second.hosts);
  }
  return entry->second;
}

void Supervisor::configure_hosts(const Runtime* before) {
  const Config& config = proxy_.runtime()->config;
  knows_hosts_ = true;
  proxy_.dial_tools().passwords.forget_all();
  hosts_.configure(config);
  watch_.configure();
  if (before == nullptr || before->config.databases != config.databases) watch_.advise();
}

void Supervisor::configure(TendedPool& pool) {
  const Config& config = proxy_.runtime()->config;
  Route& route = *pool.route;
  pool.database = config.find_database(route.database->name);
  pool.hosts = pool.database ? hosts_.list_for(route.database->name) : nullptr;
  pool.settings =
      resolve_pool_settings(config, pool.database.value_or(DatabaseConfig{}), route.user->name);
  pool.quota.cap = pool.settings.pool_size;
  route.database->servers.cap = pool.settings.max_db_connections;
  route.user->servers.cap = pool.settings.max_user_connections;
  const bool draining = proxy_.mode() == Proxy::Mode::WaitForServers;
  pool.paused = route.database->paused || proxy_.paused() || draining || !pool.database;
  route.pool.set_rules({
      .paused = pool.paused,
      .round_robin = config.settings.server_round_robin,
      .check_delay = config.settings.server_check_query.empty()
                         ? Duration::max()
                         : config.settings.server_check_delay,
  });
  if (pool.paused) closer_.close_idle(pool, [](Server&) { return "pause mode"; });
  if (draining) {
    const Refusal refusal{std::string(sqlstate::kProtocolViolation), "server shutting down"};
    route.set_failure(refusal, kNever);
    proxy_.refuse_waiters(pool.route, refusal);
  }
}

void Supervisor::reconfigure(const Runtime* before) {
  const Runtime& runtime = *proxy_.runtime();
  if (!knows_hosts_ || before != nullptr) configure_hosts(before);
  for (const auto& [name, database] : runtime.config.databases) {
    const bool kept_open =
        !database.user.empty() &&
        resolve_pool_settings(runtime.config, database, database.user).min_pool_size > 0;
    if (kept_open) proxy_.route(name, database.user, runtime.config);
  }
  for (const auto& route : proxy_.directory().routes()) {
    if (route == proxy_.console_route()) continue;
    TendedPool& pool = tended(route);
    const std::optional<DatabaseConfig> old = pool.database;
    configure(pool);
    if (old && !pool.database) {
      proxy_.disconnect_clients(route->database->name, "database removed");
      reconnect(route, "database removed");
    } else if (before != nullptr && old &&
               (!old->same_server_as(*pool.database) ||
                server_tls_differs(before->settings(), runtime.settings()))) {
      reconnect(route, kConfigurationChanged);
    } else if (before != nullptr && (before->config.user_list != runtime.config.user_list ||
                                     before->downgrade_guard != runtime.downgrade_guard)) {
      retry_logins(route);
    }
    closer_.leave_unfit_hosts(pool);
    opener_.abandon_unfit_dial(pool);
  }
  // Only now does every pool have its new hosts and limits.
  rationing_.count_listeners();
  for (auto& [route, pool] : pools_) opener_.grow(pool);
}

void Supervisor::follow_hosts(const HostList& list) {
  for (auto& [route, pool] : pools_) {
    if (pool.hosts.get() != &list) continue;
    closer_.leave_unfit_hosts(pool);
    opener_.abandon_unfit_dial(pool);
    opener_.start_afresh(pool);
    opener_.grow(pool);
  }
}

// Opening

void Supervisor::tend(const std::shared_ptr<Route>& route) {
  TendedPool& pool = tended(route);
  opener_.grow(pool);
  closer_.replace_unsuitable(pool);
}

Server& Supervisor::adopt(std::unique_ptr<Server> server) {
  TendedPool& pool = tended(server->route);
  auto host = hosts_.host(server->endpoint.host, server->endpoint.address.port());
  Permit permit(pool.quotas(host.get()));
  rationing_.note_new_server(pool);
  return pool.own(std::move(server), std::move(host), std::move(permit));
}

void Supervisor::retry_logins(const std::shared_ptr<Route>& route) {
  TendedPool& pool = tended(route);
  // A login under way has the old credentials; its failure must not count.
  if (pool.dialing && pool.servers.empty() && !pool.ever_connected) ++pool.generation;
  if (pool.hosts) watch_.retry_logins(*pool.hosts);
  opener_.start_afresh(pool);
  opener_.grow(pool);
}

void Supervisor::request_replication(const std::shared_ptr<Route>& route,
                                     ReplicationRequest request) {
  TendedPool& pool = tended(route);
  pool.replication.push_back(std::move(request));
  opener_.grow(pool);
}

std::optional<Refusal> Supervisor::refuse_listening(const std::shared_ptr<Route>& route) {
  constexpr const char* kTooManyConnections = "53300";
  const char* cap = rationing_.cap_against_listener(tended(route));
  if (cap == nullptr) return std::nullopt;
  return Refusal{kTooManyConnections,
                 fmt::format("cannot LISTEN: {} leaves no room for a connection that listens for "
                             "notifications; raise it",
                             cap)};
}

void Supervisor::set_listening(const std::shared_ptr<Route>& route, bool listening) {
  TendedPool& pool = tended(route);
  for (Quota* quota : pool.quotas(nullptr)) {
    if (quota != nullptr) quota->listeners += listening ? 1 : -1;
  }
  rationing_.count_listeners();
  opener_.grow(pool);
}

// Closing

void Supervisor::close(Server& server) { closer_.close(tended(server.route), server); }

void Supervisor::retire(const std::function<bool(const Server&)>& which, const char* reason) {
  for (auto& [route, pool] : pools_) {
    closer_.retire(pool, [&](Server& server) { return which(server) ? reason : nullptr; });
  }
}

void Supervisor::reconnect(const std::shared_ptr<Route>& route, const char* reason) {
  TendedPool& pool = tended(route);
  ++pool.generation;
  pool.down_since = kNever;
  route->set_defaults(nullptr);
  route->database->catalog.store.outdate();
  closer_.retire(pool, [&](Server&) { return reason; });
  retry_logins(route);
}

void Supervisor::vacate(const std::shared_ptr<Route>& issuer, const std::string& dbname) {
  vacating_.begin(tended(issuer), dbname, proxy_.now());
}

bool Supervisor::is_disused(TendedPool& pool) const {
  const Time now = proxy_.now();
  if (pool.route->clients > 0 || pool.dialing || !pool.servers.empty() || pool.minimum() > 0) {
    pool.active_at = now;
    return false;
  }
  const Config& config = proxy_.runtime()->config;
  if (!pool.database || now >= expiry(pool.active_at, config.settings.pool_idle_timeout))
    return true;
  if (config.databases.contains(pool.route->database->name)) return false;
  // Anyone can name a database that does not exist, so such a pool must not linger.
  return pool.ever_connected
             ? now >= expiry(pool.active_at, config.settings.autodb_idle_timeout)
             : now >= std::max(pool.retry_at, pool.active_at + std::chrono::seconds(1));
}

void Supervisor::sweep() {
  const bool look_at_sockets = proxy_.now() - sockets_checked_at_ >= std::chrono::seconds(1);
  if (look_at_sockets) {
    sockets_checked_at_ = proxy_.now();
    for (const auto& route : proxy_.directory().routes()) {
      if (route != proxy_.console_route()) tended(route);
    }
    proxy_.directory().prune();
    rationing_.trim_hosts();
    rationing_.trim_listeners();
  }
  watch_.tick();
  vacating_.tick(proxy_.now());
  for (auto entry = pools_.begin(); entry != pools_.end();) {
    TendedPool& pool = entry->second;
    closer_.expire_idle(pool, look_at_sockets);
    closer_.rebalance(pool);
    opener_.grow(pool);
    closer_.replace_unsuitable(pool);
    if (!is_disused(pool) || !proxy_.directory().remove(*pool.route, 1)) {
      ++entry;
      continue;
    }
    log_info("cleaning up idle pool {}/{}", pool.route->database->name, pool.route->user->name);
    rationing_.forget(pool);
    entry = pools_.erase(entry);
  }
}

// Reporting

int Supervisor::count_servers(std::string_view database, bool only_retired) const {
  int count = 0;
  for (const auto& [route, pool] : pools_) {
    if (!database.empty() && route->database->name != database) continue;
    count += !only_retired ? pool.quota.used
                           : std::ranges::count_if(pool.servers, [](const auto& entry) {
                               return entry.first->close_reason != nullptr;
                             });
  }
  return count;
}

bool Supervisor::is_dialing(const Route& route) const {
  const auto found = pools_.find(&route);
  return found != pools_.end() && found->second.dialing;
}

std::vector<ConnectionInfo> Supervisor::describe_servers() {
  const Settings& settings = proxy_.runtime()->settings();
  std::vector<ConnectionInfo> servers;
  for (auto& [route, pool] : pools_) {
    const std::size_t first = servers.size();
    for (const auto& [server, owned] : pool.servers) {
      if (owned.closing) continue;
      servers.push_back({.id = server->id,
                         .is_server = true,
                         .fd = server->fd(),
                         .user = route->user->name,
                         .database = route->database->name,
                         .route = route,
                         .replication = server->replication,
                         .state = "active",
                         .address = server->endpoint.address,
                         .local = server->local,
                         .connect_time = server->connected_at,
                         .request_time = proxy_.now(),
                         .close_needed = server->close_reason != nullptr,
                         .self = server,
                         .remote_pid = Reader(server->cancel_key).u32(),
                         .tls = server->tls_description});
    }
    pool.for_each_idle([&](Server& server, const TendedPool::Owned&) {
      ConnectionInfo& info = *std::ranges::find(servers.begin() + first, servers.end(), server.id,
                                                &ConnectionInfo::id);
      server.describe(info);
      const bool stale = !settings.server_check_query.empty() &&
                         elapsed(server.idle_since, proxy_.now()) >= settings.server_check_delay;
      info.state = stale ? "used" : "idle";
    });
  }
  return servers;
}

}  // namespace cistern
