#include "pooler/proxy/supervisor.h"

#include "pooler/log/log.h"
#include "pooler/proxy/proxy.h"
#include "pooler/wire/writer.h"

namespace cistern {
namespace {

constexpr const char* kConfigurationChanged = "database configuration changed";

// The permit is held until the server has closed its end, so that it never sees one too many.
void hang_up(Server& server, const Runtime& runtime) {
  if (server.needs_cancel()) {
    (void)send_cancel(server.endpoint, server.cancel_key, runtime, server.cipher() != nullptr);
  }
  const bool can_say_goodbye = server.backlog() == 0 && server.link().requests().streaming() == 0;
  std::unique_ptr<TlsSession> tls(static_cast<TlsSession*>(server.take_cipher().release()));
  BlockingSocket socket(server.take_fd(), std::move(tls), Clock::now() + std::chrono::seconds(2));
  Buffer goodbye;
  write_empty(goodbye, frontend::kTerminate);
  if (can_say_goodbye) (void)socket.send(goodbye.view());
  shutdown(socket.fd(), SHUT_WR);
  (void)socket.wait_for_close();
}

}  // namespace

int Supervisor::Tended::minimum() const {
  if (!database || (route->clients == 0 && database->user != route->user->name)) return 0;
  return settings.pool_size > 0 ? std::min(settings.min_pool_size, settings.pool_size)
                                : settings.min_pool_size;
}

Supervisor::Tended& Supervisor::tended(const std::shared_ptr<Route>& route) {
  const auto [entry, is_new] = pools_.try_emplace(route.get());
  if (is_new) {
    entry->second.route = route;
    entry->second.active_at = proxy_.now();
    configure(entry->second);
  }
  return entry->second;
}

void Supervisor::configure(Tended& pool) {
  const Config& config = proxy_.runtime()->config;
  Route& route = *pool.route;
  pool.database = config.find_database(route.database->name);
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
  if (pool.paused) close_idle(pool, [](Server&) { return "pause mode"; });
  if (draining) {
    const Refusal refusal{std::string(sqlstate::kProtocolViolation), "server shutting down"};
    route.set_failure(refusal, kNever);
    proxy_.refuse_waiters(pool.route, refusal);
  }
}

void Supervisor::reconfigure(const Runtime* before) {
  const Runtime& runtime = *proxy_.runtime();
  for (const auto& [name, database] : runtime.config.databases) {
    const bool kept_open =
        !database.user.empty() &&
        resolve_pool_settings(runtime.config, database, database.user).min_pool_size > 0;
    if (kept_open) proxy_.route(name, database.user, runtime.config);
  }
  for (const auto& route : proxy_.directory().routes()) {
    if (route == proxy_.console_route()) continue;
    Tended& pool = tended(route);
    const std::optional<DatabaseConfig> old = pool.database;
    configure(pool);
    if (old && !pool.database) {
      proxy_.disconnect_clients(route->database->name, "database removed");
      reconnect(route, "database removed");
    } else if (before != nullptr && old &&
               (!old->same_server_as(*pool.database) ||
                server_tls_differs(before->settings(), runtime.settings()))) {
      reconnect(route, kConfigurationChanged);
    } else if (before != nullptr && before->config.user_list != runtime.config.user_list) {
      retry_logins(route);
    }
    grow(pool);
  }
}

// Opening

void Supervisor::tend(const std::shared_ptr<Route>& route) { grow(tended(route)); }

void Supervisor::grow(Tended& pool) {
  const Time now = proxy_.now();
  const bool may_dial = !pool.dialing && !pool.paused && now >= pool.retry_at;
  const Pool::Census census = pool.route->pool.census(may_dial && pool.quota.has_room());
  std::erase_if(pool.replication, [](auto& request) { return request.client.expired(); });
  if (!may_dial) return;

  if (!pool.replication.empty()) {
    if ((pool.quota.has_room() || evict_for(pool, pool.quota, true)) && make_room(pool, true)) {
      dial_for(pool, std::move(pool.replication.front()));
      pool.replication.pop_front();
    }
    return;
  }
  if (!census.needs_server()) {
    std::erase(starved_, pool.route.get());
    const auto quotas = pool.quotas();
    const bool room = std::ranges::all_of(quotas, [](Quota* quota) { return quota->has_room(); });
    if (room && pool.live() < pool.minimum()) dial_for(pool, std::nullopt);
    return;
  }
  const Duration patience = proxy_.runtime()->settings().reserve_pool_timeout;
  const bool overdue = now >= expiry(census.longest_wait, patience);
  // LISTEN must not shut a client out of a pool whose other servers are all held.
  const bool stalled = pool.quota.listeners > 0 && pool.quota.cap > 1 &&
                       pool.route->pool.stalls_listener(now - std::chrono::milliseconds(500));
  if (stalled) pool.unstalling_until = now + std::chrono::seconds(5);
  const int extra = (overdue ? pool.settings.reserve_pool_size : 0) + (stalled ? 1 : 0);
  if (!pool.quota.has_room(extra)) return;
  if (!make_room(pool, pool.live() == 0)) return;
  if (!pool.quota.has_room(stalled ? 1 : 0)) {
    log_warning("{}/{} taking connection from reserve_pool", pool.route->database->name,
                pool.route->user->name);
  }
  dial_for(pool, std::nullopt);
}

// Returns whether the database's and the user's quotas have room now. If not, it starts to make
// some; with `insist`, even by taking a server from a pool that is using it.
bool Supervisor::make_room(Tended& pool, bool insist) {
  const Route* route = pool.route.get();
  for (Quota* quota : {&route->database->servers, &route->user->servers}) {
    if (quota->has_room()) continue;
    if (std::ranges::find(starved_, route) == starved_.end()) starved_.push_back(route);
    return evict_for(pool, *quota, insist);
  }
  std::erase(starved_, route);
  return true;
}

// Always returns false: room comes only when the evicted server has closed.
bool Supervisor::evict_for(Tended& pool, Quota& quota, bool insist) {
  if (quota.closing > 0) return false;
  Tended* idlest = nullptr;
  Tended* largest = nullptr;
  Time idle_since = kNever;
  for (auto& [route, other] : pools_) {
    const auto quotas = other.quotas();
    if (std::ranges::find(quotas, &quota) == quotas.end()) continue;
    if (&other == &pool && pool.replication.empty()) continue;
    if (const Time since = other.route->pool.census().longest_idle; since < idle_since) {
      idle_since = since;
      idlest = &other;
    }
    if (largest == nullptr || other.live() > largest->live()) largest = &other;
  }
  if (idlest != nullptr) {
    bool first = true;
    close_idle(*idlest, [&](Server&) { return std::exchange(first, false) ? "evicted" : nullptr; });
  } else if (insist && largest != nullptr) {
    largest->route->pool.set_yielding(true);
  }
  return false;
}

// One at a time, as PgBouncer does: a burst of clients is not a burst of logins, and a wrong
// password fails once.
void Supervisor::dial_for(Tended& pool, std::optional<ReplicationRequest> request) {
  pool.dialing.emplace(pool.quotas());
  pool.route->pool.set_yielding(false);
  DialPlan plan{proxy_.runtime(),       *pool.database,
                pool.route->user->name, pool.route->credentials(),
                pool.next_host,         request ? request->parameters : Parameters{}};
  proxy_.blocking().run([this, &pool, plan = std::move(plan), generation = pool.generation,
                         request = std::move(request)]() mutable {
    auto result = dial(plan, proxy_.resolver(), proxy_.key_cache());
    proxy_.control().post([this, &pool, result = std::move(result), generation,
                           request = std::move(request)]() mutable {
      pool.route->server_counts.add(result.has_value(), result && result->tls);
      if (result) {
        on_dialed(pool, std::move(*result), generation, std::move(request));
      } else {
        pool.dialing.reset();
        if (request) {
          request->deliver(std::unexpected(result.error().refusal));
        } else if (generation == pool.generation) {
          on_dial_failed(pool, result.error());
        }
      }
      grow(pool);
    });
  });
}

void Supervisor::on_dialed(Tended& pool, OpenedServer opened, std::uint64_t generation,
                           std::optional<ReplicationRequest> request) {
  const bool rotate = pool.settings.load_balance_hosts == LoadBalanceHosts::RoundRobin;
  pool.next_host = opened.host_index + (rotate ? 1 : 0);
  pool.ever_connected = true;
  auto owned = std::make_unique<Server>(std::move(opened), pool.route, proxy_.next_id(),
                                        request ? request->kind : Replication::None);
  Server& server = *owned;
  pool.servers.emplace(&server, Owned{std::move(owned), std::move(*pool.dialing)});
  pool.dialing.reset();
  if (request) return request->deliver(&server);
  if (generation != pool.generation) {
    server.close_reason = kConfigurationChanged;
  } else {
    if (proxy_.mode() != Proxy::Mode::WaitForServers) pool.route->set_failure(std::nullopt, {});
    pool.route->set_defaults(server.defaults);
  }
  proxy_.return_server(server, proxy_.now(), nullptr);
}

void Supervisor::on_dial_failed(Tended& pool, const DialError& error) {
  pool.retry_at = proxy_.now() + proxy_.runtime()->settings().server_login_retry;
  const bool has_working_server = std::ranges::any_of(pool.servers, [](const auto& entry) {
    return entry.first->close_reason == nullptr && entry.first->replication == Replication::None;
  });
  if (has_working_server || pool.paused) return;
  Refusal refusal = error.refusal;
  if (!error.rejected) {
    refusal.message = fmt::format(
        "server login has been failing, cached error: {} (server_login_retry)", refusal.message);
  }
  pool.route->set_failure(refusal, pool.retry_at);
  // Those already waiting for a server that is out of reach wait for the next attempt.
  if (error.rejected) proxy_.refuse_waiters(pool.route, refusal);
}

void Supervisor::retry_logins(const std::shared_ptr<Route>& route) {
  Tended& pool = tended(route);
  // A login under way has the old credentials; its failure must not count.
  if (pool.dialing && pool.servers.empty() && !pool.ever_connected) ++pool.generation;
  pool.retry_at = {};
  if (proxy_.mode() != Proxy::Mode::WaitForServers) route->set_failure(std::nullopt, {});
  grow(pool);
}

void Supervisor::request_replication(const std::shared_ptr<Route>& route,
                                     ReplicationRequest request) {
  Tended& pool = tended(route);
  pool.replication.push_back(std::move(request));
  grow(pool);
}

void Supervisor::set_listening(const std::shared_ptr<Route>& route, bool listening) {
  Tended& pool = tended(route);
  for (Quota* quota : pool.quotas()) quota->listeners += listening ? 1 : -1;
  grow(pool);
}

// Closing

void Supervisor::close(Server& server) {
  Tended& pool = tended(server.route);
  pool.servers.at(&server).permit.begin_closing();
  if (proxy_.runtime()->settings().log_disconnections) {
    log_info("{} closing because: {} (age={}s)", server.label(), server.close_reason.load(),
             elapsed(server.connected_at, proxy_.now()) / std::chrono::seconds(1));
  }
  proxy_.blocking().run([this, &pool, &server, runtime = proxy_.runtime()] {
    hang_up(server, *runtime);
    proxy_.control().post([this, &pool, &server] {
      pool.servers.erase(&server);
      for (const Route* route : std::deque(starved_)) grow(pools_.at(route));
      grow(pool);
    });
  });
}

void Supervisor::close_idle(Tended& pool, const std::function<const char*(Server&)>& reason) {
  const auto removed = pool.route->pool.remove_idle(
      [&](PooledServer& server) { return reason(static_cast<Server&>(server)); });
  for (PooledServer* server : removed) close(static_cast<Server&>(*server));
}

void Supervisor::retire(const std::function<bool(const Server&)>& which, const char* reason) {
  for (auto& [route, pool] : pools_) {
    bool any = false;
    for (auto& [server, owned] : pool.servers) {
      if (!which(*server)) continue;
      const char* none = nullptr;
      any |= owned.server->close_reason.compare_exchange_strong(none, reason);
    }
    if (!any) continue;
    close_idle(pool, [](Server& server) { return server.close_reason.load(); });
    proxy_.prompt_borrowers(pool.route, false);
  }
}

void Supervisor::reconnect(const std::shared_ptr<Route>& route, const char* reason) {
  ++tended(route).generation;
  route->set_defaults(nullptr);
  retire([&](const Server& server) { return server.route == route; }, reason);
  retry_logins(route);
}

void Supervisor::expire_idle(Tended& pool, bool look_at_sockets) {
  const Time now = proxy_.now();
  const Duration idle_timeout = proxy_.runtime()->settings().server_idle_timeout;
  const Route& route = *pool.route;
  int spare = pool.live() - pool.minimum();
  const int extra = pool.settings.reserve_pool_size + (now < pool.unstalling_until ? 1 : 0);
  int excess = std::max({pool.quota.excess(extra),
                         route.database->servers.excess(), route.user->servers.excess()});
  close_idle(pool, [&](Server& server) -> const char* {
    if (excess-- > 0) return "too many servers in the pool";
    if (look_at_sockets && server.has_news()) return "server conn crashed?";
    if (now >= expiry(server.connected_at, pool.settings.server_lifetime)) {
      return "server lifetime over";
    }
    return now >= expiry(server.idle_since, idle_timeout) && spare-- > 0 ? "server idle timeout"
                                                                         : nullptr;
  });
  // A pool that is never idle shrinks as its servers come back.
  if (excess > 0) pool.route->pool.set_yielding(true);
}

bool Supervisor::is_disused(Tended& pool) const {
  const Time now = proxy_.now();
  if (pool.route->clients > 0 || pool.quota.used > 0 || pool.minimum() > 0) {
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
  }
  for (auto entry = pools_.begin(); entry != pools_.end();) {
    Tended& pool = entry->second;
    expire_idle(pool, look_at_sockets);
    grow(pool);
    if (!is_disused(pool) || !proxy_.directory().remove(*pool.route, 1)) {
      ++entry;
      continue;
    }
    log_info("cleaning up idle pool {}/{}", pool.route->database->name, pool.route->user->name);
    std::erase(starved_, entry->first);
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
      if (owned.permit.closing()) continue;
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
    close_idle(pool, [&](Server& server) -> const char* {
      ConnectionInfo& info = *std::ranges::find(servers.begin() + first, servers.end(), server.id,
                                                &ConnectionInfo::id);
      server.describe(info);
      const bool stale = !settings.server_check_query.empty() &&
                         elapsed(server.idle_since, proxy_.now()) >= settings.server_check_delay;
      info.state = stale ? "used" : "idle";
      return nullptr;
    });
  }
  return servers;
}

}  // namespace cistern
