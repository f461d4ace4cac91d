#include "pooler/admin/metrics_snapshot.h"

#include "pooler/proxy/client.h"
#include "pooler/proxy/proxy.h"

namespace cistern {
namespace {

using PoolSnapshots = absl::flat_hash_map<const void*, MetricsSnapshot::Pool*>;

MetricsSnapshot::Pool describe_route(Proxy& proxy, Route& route) {
  const Config& config = proxy.runtime()->config;
  const Account& database = *route.database;
  const PoolSettings settings = resolve_pool_settings(
      config, config.find_database(database.name).value_or(DatabaseConfig{}), route.user->name);
  const auto hosts = proxy.supervisor().hosts().list_for(database.name);
  const Pool::Census census = route.pool.census();
  return {
      .database = database.name,
      .user = route.user->name,
      .server_logins = route.server_counts,
      .waiting = census.waiting,
      .longest_wait = elapsed(census.longest_wait, Clock::now()),
      .max_servers = settings.pool_size > 0 ? settings.pool_size + settings.reserve_pool_size : 0,
      .available = !proxy.paused() && !database.paused && !database.disabled && hosts &&
                   hosts->group.any_fit(),
  };
}

MetricsSnapshot::Host describe_host(const Host& host) {
  return {host.name, std::to_string(host.port), host.budget.used, host.budget.cap};
}

void describe_hosts(const Hosts& hosts, MetricsSnapshot& snapshot) {
  for (const auto& host : hosts.all()) snapshot.hosts.push_back(describe_host(*host));
  for (const auto& [entry, list] : hosts.lists()) {
    for (std::size_t i = 0; i < list->hosts.size(); ++i) {
      const Host& host = *list->hosts[i];
      const bool repeated = list->index_of(host) != i;
      if (repeated || host.state.status() == HostState::Status::Unknown) continue;
      const bool primary = host.state.up() && host.state.report() && !host.state.report()->standby;
      snapshot.members.push_back({entry, describe_host(host), host.state.up(), primary,
                                  list->group.standing(i) == HostGroup::Standing::Fit,
                                  host.timeline(),
                                  primary ? Duration::zero() : list->group.lag(i)});
    }
  }
}

void count_clients(Worker& worker, const PoolSnapshots& pools, MetricsSnapshot& snapshot) {
  snapshot.client_counts += worker.client_counts();
  worker.for_each_client([&](const Client& client) {
    if (client.is_closed()) return;
    if (client.route() == nullptr) {
      ++snapshot.logging_in;
    } else if (const auto pool = pools.find(client.route()); pool != pools.end()) {
      pool->second->clients.add(client.uses_tls());
    }
  });
}

void count_borrowed(const Worker& worker, const PoolSnapshots& pools) {
  for (Server* server : worker.servers()) {
    const auto found = pools.find(server->route.get());
    if (server->borrower() == nullptr || found == pools.end()) continue;
    MetricsSnapshot::Pool& pool = *found->second;
    const Pins& pins = server->link().state().pins();
    ++pool.borrowed;
    if (!server->link().at_rest()) ++pool.in_transaction;
    if (pins.any()) ++pool.pinned;
    for (std::size_t i = 0; i < pool.pins.size(); ++i) {
      if (pins.has(static_cast<Pin>(i))) ++pool.pins[i];
    }
  }
}

}  // namespace

MetricsSnapshot MetricsSnapshot::take(Proxy& proxy) {
  MetricsSnapshot snapshot{
      .clients = proxy.all_clients()->clients,
      .max_clients = proxy.runtime()->settings().max_client_conn,
      .workers = proxy.worker_count(),
      .io_backend = keyword(proxy.backend()),
  };
  auto routes = proxy.directory().routes();
  std::erase(routes, proxy.console_route());
  PoolSnapshots pools;
  snapshot.pools.reserve(routes.size());
  for (const auto& route : routes) {
    pools[route.get()] = &snapshot.pools.emplace_back(describe_route(proxy, *route));
  }
  for (const auto& account : proxy.directory().databases()) {
    if (account->name == kConsoleDatabase) continue;
    snapshot.databases.push_back({account->name, account->servers.used, account->servers.cap,
                                  account->paused || proxy.paused()});
  }
  describe_hosts(proxy.supervisor().hosts(), snapshot);
  for (const ConnectionInfo& server : proxy.supervisor().describe_servers()) {
    if (const auto pool = pools.find(server.route); pool != pools.end()) {
      pool->second->servers.add(!server.tls.empty());
    }
  }
  for (Pool& pool : snapshot.pools) {
    if (pool.server_logins.failing && pool.servers.plain + pool.servers.tls == 0) {
      pool.available = false;
    }
  }
  proxy.visit_workers([&](Worker& worker) {
    for (std::size_t i = 0; i < routes.size(); ++i) {
      snapshot.pools[i].stats += routes[i]->lane(worker.index()).stats;
    }
    count_clients(worker, pools, snapshot);
    count_borrowed(worker, pools);
  });
  return snapshot;
}

}  // namespace cistern
