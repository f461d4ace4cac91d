#include "pooler/proxy/rationing.h"

#include "pooler/proxy/proxy.h"

namespace cistern {
namespace {

void set_budget(Host& host, const Settings& settings) {
  const bool known = settings.max_connections_percent > 0 && host.max_connections > 0;
  host.budget.cap = known ? std::max(host.percent(settings.max_connections_percent), 1) : 0;
}

int servers_under(const TendedPool& pool, const Quota& quota) {
  return static_cast<int>(std::ranges::count_if(pool.servers, [&](const auto& entry) {
    return !entry.second.closing && entry.second.permit.counts_in(quota);
  }));
}

}  // namespace

// Until a login has learnt the size of the budget, there is one login at a time.
bool Rationing::budget_has_room(Host& host) {
  const Settings& settings = proxy_.runtime()->settings();
  set_budget(host, settings);
  const bool unknown = settings.max_connections_percent > 0 && host.max_connections == 0;
  return unknown ? host.dials == 0 : host.budget.has_room();
}

bool Rationing::has_spare_room(TendedPool& pool, Host& host) {
  return budget_has_room(host) &&
         std::ranges::all_of(pool.quotas(&host), [](Quota* quota) { return quota->has_room(); });
}

bool Rationing::make_room(TendedPool& pool, Host& host, bool insist) {
  const bool in_budget = budget_has_room(host);
  Quota* full = nullptr;
  for (Quota* quota : {&host.budget, &pool.route->user->servers, &pool.route->database->servers}) {
    if (!quota->has_room()) full = quota;
  }
  if (in_budget && full == nullptr) {
    satisfied(pool);
    return true;
  }
  if (std::ranges::count(starved_, &pool) == 0) starved_.push_back(&pool);
  // Busy pools share a host evenly, whichever came first.
  const auto has_more = [&, ours = servers_under(pool, host.budget)](const TendedPool* other) {
    return other->live() > ours + 1 && servers_under(*other, host.budget) > ours + 1;
  };
  if (full == &host.budget && full->closing == 0 && !insist) {
    insist = std::ranges::any_of(holders(), has_more);
  }
  if (full != nullptr) evict_for(pool, *full, insist);
  return false;
}

void Rationing::evict_for(TendedPool& pool, Quota& quota, bool insist) {
  if (quota.closing > 0) return;
  TendedPool* idlest = nullptr;
  TendedPool* largest = nullptr;
  Time idle_since = kNever;
  int most = 0;
  for (TendedPool* other : holders()) {
    const int count = servers_under(*other, quota);
    if (count == 0 || (other == &pool && pool.replication.empty())) continue;
    other->for_each_idle([&](Server& server, const TendedPool::Owned& owned) {
      if (!owned.permit.counts_in(quota) || server.idle_since >= idle_since) return;
      idle_since = server.idle_since;
      idlest = other;
    });
    const int returning = std::min(count, other->live() - other->kept());
    if (returning > most) largest = other;
    most = std::max(most, returning);
  }
  if (idlest != nullptr) {
    bool found = false;
    closer_.close_idle(*idlest, [&](Server& server) -> const char* {
      if (!idlest->servers.at(&server).permit.counts_in(quota)) return nullptr;
      return std::exchange(found, true) ? nullptr : "evicted";
    });
  } else if (insist && largest != nullptr) {
    largest->route->pool.set_yielding(true);
    std::erase_if(asked_to_yield_, [&](const auto& asked) {
      return asked.expired() || asked.lock() == largest->route;
    });
    asked_to_yield_.push_back(largest->route);
  }
}

// Room may have come from elsewhere, and a request left standing would close a server for nobody.
void Rationing::satisfied(const TendedPool& pool) {
  if (std::erase(starved_, &pool) == 0 || !starved_.empty()) return;
  for (const auto& asked : std::exchange(asked_to_yield_, {})) {
    if (const auto route = asked.lock()) route->pool.set_yielding(false);
  }
}

void Rationing::forget(TendedPool& pool) {
  satisfied(pool);
  holders_.erase(&pool);
}

const std::set<TendedPool*>& Rationing::holders() {
  std::erase_if(holders_, [](const TendedPool* pool) { return pool->servers.empty(); });
  return holders_;
}

std::vector<TendedPool*> Rationing::starved() {
  std::multimap<int, TendedPool*> by_size;
  for (TendedPool* pool : starved_) by_size.emplace(pool->live(), pool);
  std::vector<TendedPool*> pools;
  pools.reserve(by_size.size());
  for (const auto& [size, pool] : by_size) pools.push_back(pool);
  return pools;
}

const char* Rationing::cap_against_listener(TendedPool& pool) {
  const auto is_full = [](const Quota& quota) {
    return !quota.allows_listeners(quota.listeners + 1);
  };
  if (is_full(pool.route->database->servers)) return "max_db_connections";
  if (is_full(pool.route->user->servers)) return "max_user_connections";
  if (!pool.hosts) return nullptr;
  for (const auto& host : pool.hosts->hosts) {
    set_budget(*host, proxy_.runtime()->settings());
    if (is_full(host->budget)) return "max_connections_percent";
  }
  return nullptr;
}

void Rationing::trim_listeners() {
  std::map<const Quota*, int> kept;
  for (auto& entry : pools_) {
    TendedPool& pool = entry.second;
    if (pool.quota.listeners == 0) continue;
    closer_.retire(pool, [&](Server& server) -> const char* {
      if (!server.listens || server.close_reason != nullptr) return nullptr;
      const std::array<const Quota*, 3> shared{&pool.route->database->servers,
                                               &pool.route->user->servers,
                                               &pool.servers.at(&server).host->budget};
      for (const Quota* quota : shared) {
        if (!quota->allows_listeners(kept[quota] + 1))
          return "a lowered limit leaves no room for it";
      }
      for (const Quota* quota : shared) ++kept[quota];
      return nullptr;
    });
  }
}

// A pool's listener may be on any of its hosts.
void Rationing::count_listeners() {
  for (const auto& host : hosts_.all()) host->budget.listeners = 0;
  for (const auto& [route, pool] : pools_) {
    if (!pool.hosts) continue;
    for (const auto& host : pool.hosts->hosts) host->budget.listeners += pool.quota.listeners;
  }
}

void Rationing::trim_hosts() {
  const Settings& settings = proxy_.runtime()->settings();
  for (const auto& host : hosts_.all()) {
    set_budget(*host, settings);
    const bool limits_idle =
        settings.max_idle_connections_percent < 100 && host->max_connections > 0;
    if (const int excess = host->budget.excess(); excess > 0 || limits_idle) trim(*host, excess);
  }
}

void Rationing::trim(Host& host, int excess) {
  const Settings& settings = proxy_.runtime()->settings();
  const auto is_unused = [&](const Server& server) {
    return elapsed(server.idle_since, proxy_.now()) >= settings.max_idle_connections_delay;
  };
  std::vector<TendedPool*> its_pools;
  int unwanted = -host.percent(settings.max_idle_connections_percent);
  for (auto& [route, pool] : pools_) {
    if (servers_under(pool, host.budget) == 0) continue;
    its_pools.push_back(&pool);
    pool.for_each_idle([&](Server& server, const TendedPool::Owned& owned) {
      if (owned.host.get() == &host && is_unused(server)) ++unwanted;
    });
  }
  for (TendedPool* pool : its_pools) {
    int spare = pool->live() - pool->minimum();
    closer_.close_idle(*pool, [&](Server& server) -> const char* {
      if (pool->servers.at(&server).host.get() != &host) return nullptr;
      if (excess <= 0 && (unwanted <= 0 || spare <= 0 || !is_unused(server))) return nullptr;
      --spare;
      if (is_unused(server)) --unwanted;
      return excess-- > 0 ? "over max_connections_percent" : "over max_idle_connections_percent";
    });
  }
  // Pools that are never idle shrink as their servers come back.
  for (TendedPool* pool : its_pools) {
    if (excess-- > 0) pool->route->pool.set_yielding(true);
  }
}

}  // namespace cistern
