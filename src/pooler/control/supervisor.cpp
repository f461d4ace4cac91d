#include "pooler/control/supervisor.h"

#include <algorithm>

#include "pooler/control/standby_routes.h"
#include "pooler/log/log.h"
#include "pooler/wire/writer.h"

namespace cistern {
namespace {

Refusal no_room_to_listen(std::string_view cap) {
  constexpr const char* kTooManyConnections = "53300";
  return {kTooManyConnections, fmt::format("cannot LISTEN: {} leaves no room for a connection that "
                                           "listens for notifications; raise it",
                                           cap)};
}

}  // namespace

Supervisor::Supervisor(Environment& environment, const ConfigPtr& config, Directory& directory,
                       IdSource& ids, Lenders& lenders)
    : environment_(environment),
      loop_(environment.control_loop()),
      config_(config),
      directory_(directory),
      lenders_(lenders),
      monitor_(
          environment, config, directory, hosts_,
          [this](const HostList& list) { follow_hosts(list); },
          [this](const Host& host) { follow_reload(host); }),
      closer_(environment, config, lenders, std::bind_front(&Supervisor::on_gone, this)),
      opener_(environment, config, directory, ids, lenders, limits_, closer_) {
  configure_hosts(nullptr);
}

ManagedPool& Supervisor::managed(const RoutePtr& route) {
  DCHECK(loop_.is_current());
  const auto [entry, is_new] = pools_.try_emplace(route->id, route, loop_.now());
  ManagedPool& pool = entry->second;
  if (is_new) configure(pool);
  if (is_new && pool.hosts()) monitor_.retry_logins(*pool.hosts());
  return pool;
}

// Workers' requests

void Supervisor::take_back(Server& server) {
  loop_.post([this, &server] {
    if (server.close_reason == nullptr && successor_) return successor_(server);
    if (server.close_reason == nullptr) server.close_reason = "pause mode";
    closer_.close(managed(server.route), server);
  });
}

void Supervisor::want_server(RoutePtr route) {
  loop_.post([this, route = std::move(route)] { opener_.grow(managed(route)); });
}

void Supervisor::want_replication_server(RoutePtr route, ReplicationRequest request) {
  loop_.post([this, route = std::move(route), request = std::move(request)]() mutable {
    opener_.request_replication(managed(route), std::move(request));
  });
}

void Supervisor::retry_logins(RoutePtr route) {
  route->clear_failure();
  loop_.post([this, route = std::move(route)] { start_afresh(managed(route)); });
}

void Supervisor::start_afresh(ManagedPool& pool) {
  // A login under way has the old credentials.
  if (!pool.route()->proven) opener_.outdate_dial(pool);
  if (pool.hosts()) monitor_.retry_logins(*pool.hosts());
  opener_.start_afresh(pool);
  opener_.grow(pool);
  for (const auto& [host, standby] : *pool.route()->standby_routes) start_afresh(managed(standby));
}

void Supervisor::begin_listening(RoutePtr route, Callback<std::optional<Refusal>> answer) {
  loop_.post([this, route = std::move(route), answer = std::move(answer)]() mutable {
    ManagedPool& pool = managed(route);
    if (const char* cap = limits_.cap_against_listener(pool)) return answer(no_room_to_listen(cap));
    count_listener(pool, 1);
    answer(std::nullopt);
  });
}

void Supervisor::review_listening(RoutePtr route, Callback<Refusal> refuse) {
  loop_.post([this, route = std::move(route), refuse = std::move(refuse)]() mutable {
    if (const char* cap = limits_.cap_filled_by_subscribers(managed(route), loop_.now()))
      refuse(no_room_to_listen(cap));
  });
}

void Supervisor::end_listening(RoutePtr route) {
  loop_.post([this, route = std::move(route)] { count_listener(managed(route), -1); });
}

void Supervisor::count_listener(ManagedPool& pool, int change) {
  for (Quota* quota : pool.quotas(nullptr)) {
    if (quota != nullptr) quota->listeners += change;
  }
  CHECK(pool.quota().listeners >= 0);
  limits_.count_listeners();
  opener_.grow(pool);
}

void Supervisor::vacate(RoutePtr issuer, std::string dbname) {
  loop_.post([this, issuer = std::move(issuer), dbname = std::move(dbname)] {
    vacating_.begin(managed(issuer), dbname, loop_.now());
  });
}

// Configuration

void Supervisor::configure_hosts(const ActiveConfig* before) {
  hosts_.configure(*config_);
  monitor_.configure();
  if (before == nullptr || before->databases != config_->databases) monitor_.advise();
}

void Supervisor::configure(ManagedPool& pool) {
  pool.configure(*config_, hosts_, orders_.paused || orders_.draining || successor_);
  if (successor_) {
    for (PooledServer* idle : pool.pool().remove_idle([](const PooledServer&) { return true; })) {
      successor_(static_cast<Server&>(*idle));
    }
  } else if (pool.paused()) {
    closer_.close_all_idle(pool, "pause mode");
  }
  if (orders_.draining) {
    const Refusal refusal{std::string(sqlstate::kProtocolViolation), "server shutting down"};
    pool.route()->set_failure(refusal, kNever);
    lenders_.refuse_waiters(pool.route(), refusal);
  }
  if (!pool.route()->standby.empty()) return;
  publish_standbys(pool, directory_);
  for (const auto& [host, standby] : *pool.route()->standby_routes) configure(managed(standby));
}

void Supervisor::follow(Orders orders) {
  orders_ = orders;
  has_served_ |= orders.opens_servers;
  opener_.allow_dials(orders.opens_servers);
  for (const auto& [name, database] : config_->databases) {
    const bool kept_open =
        !database.user.empty() &&
        resolve_pool_settings(*config_, database, database.user).min_pool_size > 0;
    if (kept_open) directory_.route(name, database.user);
  }
  for (const RoutePtr& route : directory_.routes()) {
    if (route != directory_.console()) configure(managed(route));
  }
  // Only now does every pool have its new hosts and limits.
  limits_.count_listeners();
  room_watch_.mark_hosts(hosts_);
  for (auto& [id, pool] : pools_) opener_.grow(pool);
}

std::vector<std::string> Supervisor::reconfigure(const ActiveConfig& before) {
  // Nothing is opened until every pool has its new hosts and limits.
  opener_.allow_dials(false);
  configure_hosts(&before);
  std::vector<std::string> removed;
  for (const RoutePtr& route : directory_.routes()) {
    if (route == directory_.console()) continue;
    ManagedPool& pool = managed(route);
    configure(pool);
    const auto old = before.find_database(route->database->name);
    if (old && !pool.database()) {
      removed.push_back(route->database->name);
      reconnect(route, "database removed");
    } else if (old && (!old->same_server_as(*pool.database()) ||
                       server_tls_differs(before.settings, config_->settings))) {
      reconnect(route, kConfigurationChanged);
    } else if (before.user_list != config_->user_list ||
               before.downgrade_guard != config_->downgrade_guard) {
      start_afresh(pool);
    }
  }
  for (auto& [id, pool] : pools_) {
    closer_.leave_unfit_hosts(pool);
    opener_.abandon_unfit_dial(pool);
  }
  follow(orders_);
  return removed;
}

void Supervisor::follow_hosts(const HostList& list) {
  for (auto& [id, pool] : pools_) {
    if (pool.hosts() && pool.hosts()->standbys.get() == &list) publish_standbys(pool, directory_);
    if (pool.hosts().get() != &list) continue;
    closer_.leave_unfit_hosts(pool);
    opener_.abandon_unfit_dial(pool);
    opener_.start_afresh(pool);
    opener_.grow(pool);
  }
}

// A server's defaults are read at its login, and decide whether a standby answers like the writer.
void Supervisor::follow_reload(const Host& host) {
  const bool is_standby = host.state.report().value_or(HostReport{}).standby;
  for (const RoutePtr& home : directory_.routes()) {
    const auto list = hosts_.list_for(home->database->name);
    if (home == directory_.console() || !list || !list->standbys || !list->index_of(host)) continue;
    const auto standby = home->standby_routes->find(host.text());
    if (is_standby && standby == home->standby_routes->end()) continue;
    const RoutePtr route = is_standby ? standby->second : home;
    opener_.outdate_dial(managed(route));
    route->outdate_servers(environment_.now());
    route->likeness = 0;  // it keeps its defaults, so that logins need not wait for a server
    start_afresh(managed(route));
  }
}

// Closing

void Supervisor::on_gone(ManagedPool& pool, std::uint64_t server) {
  if (on_gone_) on_gone_(server);
  opener_.grow_after_others(pool);
}

void Supervisor::retire(const std::function<bool(const Server&)>& which, const char* reason) {
  for (auto& [id, pool] : pools_) {
    closer_.retire(pool,
                   [&](const auto& entry) { return which(*entry.server) ? reason : nullptr; });
  }
}

void Supervisor::reconnect(const RoutePtr& route, const char* reason) {
  ManagedPool& pool = managed(route);
  opener_.outdate_dial(pool);
  route->set_defaults(nullptr);
  route->database->catalog.store.outdate();
  closer_.retire(pool, [&](const auto&) { return reason; });
  for (const auto& [host, standby] : *route->standby_routes) reconnect(standby, reason);
  start_afresh(pool);
}

void Supervisor::shrink(ManagedPool& pool, bool look_at_sockets) {
  std::vector<IdleServer> idle = pool.idle_servers();
  if (look_at_sockets) {
    // Under the pool's lock, as the news of one that has been lent meanwhile may be a reply.
    pool.pool().remove_idle([&](PooledServer& server) {
      const auto found = std::ranges::find(idle, server.id, &IdleServer::id);
      if (found != idle.end())
        found->has_news = environment_.has_news(static_cast<Server&>(server).fd());
      return false;
    });
  }
  const Shrink plan =
      plan_shrink(opener_.facts_of(pool), opener_.shrink_rules_of(pool), idle, loop_.now());
  closer_.close_idle(pool, plan.idle);
  pool.pool().set_reclaim(Pool::Reclaim::OverLimit, plan.over_limit);
  pool.pool().set_reclaim(Pool::Reclaim::Rebalance, plan.rebalances);
}

void Supervisor::sweep() {
  const Time now = loop_.now();
  const bool look_at_sockets = now - sockets_checked_at_ >= std::chrono::seconds(1);
  if (look_at_sockets) {
    sockets_checked_at_ = now;
    for (const RoutePtr& route : directory_.routes()) {
      if (route != directory_.console()) managed(route);
    }
    directory_.prune();
    limits_.trim_hosts(now);
    limits_.trim_listeners();
  }
  if (has_served_) monitor_.tick();
  vacating_.tick(now);
  sizer_.wake();
  if (orders_.opens_servers) room_watch_.tick();
  limits_.offer_room([this](ManagedPool& pool) { opener_.grow(pool); });
  for (auto entry = pools_.begin(); entry != pools_.end();) {
    ManagedPool& pool = entry->second;
    const Route& route = *pool.route();
    if (!look_at_sockets && pool.is_dormant() && route.clients > 0) {
      pool.note_active(now);
      ++entry;
      continue;
    }
    if (!pool.servers().empty()) {
      shrink(pool, look_at_sockets);
      pool.pool().note_unused(pool.unused_servers(now));
    }
    opener_.grow(pool);
    // A standby's route lasts as long as its home.
    const bool is_orphan = !route.standby.empty() && route.home.expired();
    if (is_orphan) configure(pool);
    if (!pool.is_disused(*config_, is_dialling(route), opener_.retry_at(pool), now) ||
        (route.standby.empty() ? !directory_.remove(route, 1) : !is_orphan)) {
      ++entry;
      continue;
    }
    if (!is_orphan) log_info("cleaning up idle pool {}/{}", route.database->name, route.user->name);
    limits_.forget(pool);
    opener_.forget(pool);
    entry = pools_.erase(entry);
  }
}

// A live upgrade

std::vector<ServerOutline> Supervisor::outline(std::function<void(std::uint64_t)> on_gone) {
  on_gone_ = std::move(on_gone);
  std::vector<ServerOutline> servers;
  for (const auto& [route, pool] : pools_) {
    for (const auto& [id, entry] : pool.servers()) {
      servers.push_back(
          {entry.server->identity, pool.route(), entry.server->replication, entry.timeline});
    }
  }
  return servers;
}

void Supervisor::hand_over(std::function<void(Server&)> take) {
  successor_ = std::move(take);
  follow({});
}

Server& Supervisor::expect(ServerOutline outline) {
  ManagedPool& pool = managed(outline.route);
  const Endpoint& endpoint = outline.identity.endpoint;
  auto host = hosts_.host(endpoint.host, endpoint.address.port());
  Permit permit(pool.quotas(host.get()));
  limits_.note_holder(pool);
  return pool.own(
      std::make_unique<Server>(std::move(outline.identity), outline.route, outline.replication),
      std::move(host), outline.timeline, std::move(permit));
}

void Supervisor::receive(Server& server, SavedServer saved) {
  server.restore(std::move(saved));
  if (server.cut_reason != nullptr) environment_.cut_off(server.fd());
}

void Supervisor::give_up_on(Server& server) {
  ManagedPool& pool = managed(server.route);
  on_gone(pool, pool.disown(server.id)->id);
}

// Reporting

PoolSettings Supervisor::settings_of(const Route& route) const {
  PoolSettings settings = resolve_pool_settings(
      *config_, config_->find_database(route.database->name).value_or(DatabaseConfig{}),
      route.user->name);
  if (const auto sized = sizer_.report(route))
    settings.pool_size = std::max(sized->size, sized->limit);
  return settings;
}

int Supervisor::count_servers(std::string_view database, bool only_retired) const {
  const auto is_retired = [](const auto& each) {
    return each.second.server->close_reason != nullptr;
  };
  int count = 0;
  for (const auto& [id, pool] : pools_) {
    if (!database.empty() && pool.route()->database->name != database) continue;
    count += only_retired ? static_cast<int>(std::ranges::count_if(pool.servers(), is_retired))
                          : pool.quota().used;
  }
  return count;
}

std::vector<ConnectionInfo> Supervisor::describe_servers() {
  const Settings& settings = config_->settings;
  std::vector<ConnectionInfo> servers;
  for (auto& [route_id, pool] : pools_) {
    const Route& route = *pool.route();
    const auto first = std::ssize(servers);
    for (const auto& [id, entry] : pool.servers()) {
      const Server& server = *entry.server;
      if (entry.closing) continue;
      servers.push_back({.id = id,
                         .is_server = true,
                         .fd = server.fd(),
                         .user = route.user->name,
                         .database = route.database->name,
                         .route = route.home_id,
                         .replication = server.replication,
                         .state = "active",
                         .address = server.identity.endpoint.address,
                         .local = server.identity.local,
                         .connect_time = server.identity.connected_at,
                         .request_time = loop_.now(),
                         .close_needed = server.close_reason != nullptr,
                         .remote_pid = Reader(server.identity.cancel_key).u32(),
                         .tls = server.identity.tls});
    }
    pool.pool().remove_idle([&](PooledServer& idle) {
      ConnectionInfo& info =
          *std::ranges::find(servers.begin() + first, servers.end(), idle.id, &ConnectionInfo::id);
      static_cast<Server&>(idle).describe(info);
      const bool stale = !settings.server_check_query.empty() &&
                         elapsed(idle.idle_since, loop_.now()) >= settings.server_check_delay;
      info.state = stale ? "used" : "idle";
      return false;
    });
  }
  return servers;
}

}  // namespace cistern
