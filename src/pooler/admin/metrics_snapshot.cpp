#include "pooler/admin/metrics_snapshot.h"

#include "pooler/engine/survey.h"

namespace cistern {
namespace {

MetricsSnapshot::Pool describe_route(const ReportSources& sources,
                                     const Survey::OfRoute& surveyed) {
  Route& route = *surveyed.route;
  const Account& database = *route.database;
  const PoolSettings settings = sources.supervisor.settings_of(route);
  const auto hosts = sources.supervisor.hosts().list_for(database.name);
  const Pool::Census census = route.pool.census();
  const int tls_clients = route.tls_clients;
  return {
      .database = database.name,
      .user = route.user->name,
      .stats = surveyed.stats,
      .reads = surveyed.reads,
      .server_logins = *route.server_counts,
      .clients = {std::max(route.clients - tls_clients, 0), tls_clients},
      .waiting = census.waiting,
      .longest_wait = elapsed(census.longest_wait, Clock::now()),
      .borrowed = surveyed.borrowed,
      .in_transaction = surveyed.in_transaction,
      .pinned = surveyed.pinned,
      .pins = surveyed.pins,
      .max_servers = settings.pool_size > 0 ? settings.pool_size + settings.reserve_pool_size : 0,
      .available = !sources.steering.paused() && !*database.paused && !database.disabled && hosts &&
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
                                  list->group.fitness(i) == HostGroup::Fitness::Fit,
                                  host.timeline(),
                                  primary ? Duration::zero() : list->group.lag(i)});
    }
  }
}

}  // namespace

MetricsSnapshot MetricsSnapshot::make(const ReportSources& sources, const Survey& survey,
                                      std::string_view io_backend) {
  MetricsSnapshot snapshot{
      .groups = sources.surveyor.report_groups(),
      .client_memory = std::max<std::int64_t>(sources.memory.budget().used(), 0),
      .max_client_memory = sources.memory.budget().limit(),
      .dropped_for_memory = sources.memory.dropped(),
      .blocks = sources.steering.blocks().size(),
      .client_counts = survey.client_counts,
      .clients = sources.directory.clients(),
      .max_clients = sources.config->settings.max_client_conn,
      .logging_in = sources.directory.logging_in(),
      .workers = static_cast<int>(survey.workers.size()),
      .io_backend = io_backend,
  };
  absl::flat_hash_map<std::uint64_t, Pool*> pools;
  snapshot.pools.reserve(survey.routes.size());
  for (const Survey::OfRoute& each : survey.routes) {
    if (each.route == sources.directory.console()) continue;
    pools[each.route->id] = &snapshot.pools.emplace_back(describe_route(sources, each));
  }
  for (const auto& account : sources.directory.databases()) {
    if (account->name == kConsoleDatabase) continue;
    snapshot.databases.push_back({account->name, account->servers->used, account->servers->cap,
                                  *account->paused || sources.steering.paused()});
  }
  describe_hosts(sources.supervisor.hosts(), snapshot);
  for (const ConnectionInfo& server : sources.supervisor.describe_servers()) {
    if (const auto pool = pools.find(server.route); pool != pools.end()) {
      pool->second->servers.add(!server.tls.empty());
    }
  }
  for (Pool& pool : snapshot.pools) {
    if (pool.server_logins.failing && pool.servers.plain + pool.servers.tls == 0) {
      pool.available = false;
    }
  }
  return snapshot;
}

}  // namespace cistern
