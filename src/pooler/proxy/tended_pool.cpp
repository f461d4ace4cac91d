#include "pooler/proxy/tended_pool.h"

namespace cistern {

int TendedPool::recent_replacements(Time now) {
  const int present = replacements();
  if (present >= peak_replacements || now - peak_at >= std::chrono::seconds(1)) {
    peak_replacements = present;
    peak_at = now;
  }
  return peak_replacements;
}

int TendedPool::minimum() const {
  if (!database || vacated || (route->clients == 0 && database->user != route->user->name))
    return 0;
  return settings.pool_size > 0 ? std::min(settings.min_pool_size, settings.pool_size)
                                : settings.min_pool_size;
}

bool TendedPool::balances() const {
  return hosts && hosts->group.wants_readers() &&
         settings.load_balance_hosts == LoadBalanceHosts::RoundRobin;
}

std::vector<HostUse> TendedPool::host_uses() const {
  std::vector<HostUse> uses;
  for (const auto& host : hosts->hosts) {
    const std::size_t index = uses.size();
    uses.push_back({.usable = hosts->group.standing(index) == HostGroup::Standing::Fit &&
                              !failed_hosts.contains(index),
                    .has_room = host->budget.has_room(),
                    .busy = host->busy.load(std::memory_order_relaxed)});
    if (!balances()) continue;
    for (const auto& [server, owned] : servers) {
      if (owned.host == host && server->close_reason == nullptr) ++uses.back().servers;
    }
  }
  return uses;
}

void TendedPool::for_each_idle(const std::function<void(Server&, const Owned&)>& visit) {
  route->pool.remove_idle([&](PooledServer& pooled) -> const char* {
    auto& server = static_cast<Server&>(pooled);
    visit(server, servers.at(&server));
    return nullptr;
  });
}

Server& TendedPool::own(std::unique_ptr<Server> server, std::shared_ptr<Host> host, Permit permit) {
  Server& result = *server;
  if (balances()) result.host_load = &host->busy;
  result.count_as_busy(1);
  ever_connected = host->has_worked = true;
  const std::uint32_t timeline = host->timeline();
  servers.emplace(&result, Owned{std::move(server), std::move(host), timeline, std::move(permit)});
  return result;
}

}  // namespace cistern
