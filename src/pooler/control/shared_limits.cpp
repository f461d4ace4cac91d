#include "pooler/control/shared_limits.h"

#include <algorithm>
#include <climits>

namespace cistern {
namespace {

// The servers that come back when a transaction ends.
int working(const ManagedPool& pool) {
  return pool.live() - pool.pool().pinned() - pool.quota().listeners;
}

// A standby's pool comes after all others, as its reads can go elsewhere.
int size_in_line(const ManagedPool& pool) {
  return working(pool) + (pool.route()->standby.empty() ? 0 : INT_MAX / 2);
}

}  // namespace

const Quota& SharedLimits::budget_of(Host& host) const {
  const int percent = config_->settings.max_connections_percent;
  host.budget.cap =
      percent > 0 && host.max_connections > 0 ? std::max(host.percent(percent), 1) : 0;
  if (host.has_sized_pool && host.max_connections > 0) {
    // Until the host has told of its other clients, it gets only what can hardly be too much.
    ConnectionRoom room = host.room.value_or(ConnectionRoom{});
    room.max_connections = host.max_connections;
    int cap = connection_budget(room);
    if (!host.room) cap = std::min(cap, std::max(host.budget.used, kFirstAutoSize / 4));
    // Other clients of the host must not cost ours their notifications.
    if (host.budget.listeners > 0) cap = std::max(cap, host.budget.listeners + 2);
    host.budget.cap = host.budget.cap > 0 ? std::min(host.budget.cap, cap) : cap;
  }
  return host.budget;
}

bool SharedLimits::is_learning_budget(const Host& host) const {
  return config_->settings.max_connections_percent > 0 && host.max_connections == 0 &&
         host.dials > 0;
}

const Quota* SharedLimits::quota_in_the_way(ManagedPool& pool, const Growth& growth) {
  if (growth.full == Growth::Scope::None) return nullptr;
  return pool.quotas(
      pool.hosts()->hosts[growth.host].get())[static_cast<std::size_t>(growth.full) - 1];
}

void SharedLimits::make_room(ManagedPool& pool, const Growth& growth) {
  const Quota* full = quota_in_the_way(pool, growth);
  const Quota* quota = full != nullptr ? full : &pool.hosts()->hosts[growth.host]->budget;
  // Whatever could be freed for such a pool, the first in its line has asked for.
  const bool only_follows = pool.servers().empty() && starved_.is_behind(pool.route()->id, quota);
  starved_.wait(pool.route()->id, quota, size_in_line(pool));
  if (full != nullptr && full->closing == 0 && !only_follows) evict_for(pool, *full, growth);
}

void SharedLimits::evict_for(const ManagedPool& pool, const Quota& quota, const Growth& growth) {
  std::erase_if(holders_, [](const auto& entry) { return entry.second->servers().empty(); });
  std::vector<ManagedPool*> pools;
  std::vector<Holder> holders;
  // Reads can go to the writer instead, so a standby's pool takes no more than an even share.
  const bool is_optional = !pool.route()->standby.empty();
  const int even_share = pool.count_under(quota) + 1;
  for (const auto& [id, other] : holders_) {
    const int count = other->count_under(quota);
    // Only a replication client cannot use its own pool's servers.
    if (count <= (is_optional ? even_share : 0) || (other == &pool && !growth.for_replication))
      continue;
    const std::vector<IdleServer> idle = other->idle_servers(&quota);
    pools.push_back(other);
    holders.push_back(
        {count, working(*other), idle.empty() ? std::nullopt : std::optional(idle.front())});
  }
  // Busy pools share a host evenly, whichever came first.
  const auto fair_share =
      growth.full == Growth::Scope::Host ? std::optional(even_share) : std::nullopt;
  const auto eviction = plan_eviction(quota, holders, growth.insists && !is_optional, fair_share);
  if (!eviction) return;
  ManagedPool& loser = *pools[eviction->holder];
  if (eviction->idle_server) {
    const Closing closing{*eviction->idle_server, Pool::reason_for(Pool::Reclaim::ForOtherPool)};
    return closer_.close_idle(loser, {&closing, 1});
  }
  loser.pool().set_reclaim(Pool::Reclaim::ForOtherPool, true);
  asked_to_yield_.emplace(loser.route()->id, &loser);
}

// Room may have come from elsewhere, and a request left in place would close a server for nobody.
void SharedLimits::satisfy(const ManagedPool& pool) {
  if (!starved_.leave(pool.route()->id) || !starved_.empty()) return;
  for (const auto& [id, asked] : std::exchange(asked_to_yield_, {})) {
    asked->pool().set_reclaim(Pool::Reclaim::ForOtherPool, false);
  }
}

void SharedLimits::offer_room(ManagedPool& giver, const std::function<void(ManagedPool&)>& grow) {
  if (starved_.empty()) return;
  starved_.resize(giver.route()->id, size_in_line(giver));
  const Permit::Quotas own = giver.quotas(nullptr);
  std::vector<const Quota*> quotas(own.begin(), own.end() - 1);
  if (giver.hosts()) {
    for (const auto& host : giver.hosts()->hosts) quotas.push_back(&host->budget);
  }
  starved_.offer(quotas, [&](std::uint64_t pool) { grow(pools_.at(pool)); });
}

void SharedLimits::offer_room(const std::function<void(ManagedPool&)>& grow) {
  starved_.offer(starved_.quotas(), [&](std::uint64_t pool) { grow(pools_.at(pool)); });
}

void SharedLimits::forget(const ManagedPool& pool) {
  satisfy(pool);
  holders_.erase(pool.route()->id);
  asked_to_yield_.erase(pool.route()->id);
}

const char* SharedLimits::find_cap(const ManagedPool& pool,
                                   const std::function<bool(const Quota&)>& is_full) const {
  if (is_full(*pool.route()->database->servers)) return "max_db_connections";
  if (is_full(*pool.route()->user->servers)) return "max_user_connections";
  const auto has_no_room = [&](const auto& host) { return is_full(budget_of(*host)); };
  return pool.hosts() && std::ranges::any_of(pool.hosts()->hosts, has_no_room)
             ? "max_connections_percent"
             : nullptr;
}

const char* SharedLimits::cap_against_listener(const ManagedPool& pool) const {
  return find_cap(pool,
                  [](const Quota& quota) { return !quota.allows_listeners(quota.listeners + 1); });
}

const char* SharedLimits::cap_filled_by_subscribers(const ManagedPool& pool, Time now) const {
  // A subscriber that is not pinned has given its server up by then.
  constexpr auto kPinnedAfter = std::chrono::seconds(2);
  return find_cap(pool, [&](const Quota& quota) {
    if (quota.has_room()) return false;
    int kept = 0;
    for (const auto& [route, holder] : holders_) {
      for (const auto& [id, entry] : holder->servers()) {
        const Server& server = *entry.server;
        const bool stays =
            server.listens || elapsed(server.awaits_listener_since, now) >= kPinnedAfter;
        kept += stays && !entry.closing && entry.permit.counts_in(quota) ? 1 : 0;
      }
    }
    return kept >= quota.cap;
  });
}

// A pool's listener may be on any of its hosts.
void SharedLimits::count_listeners() {
  for (const auto& host : hosts_.all()) host->budget.listeners = 0;
  for (const auto& [id, pool] : pools_) {
    if (!pool.hosts()) continue;
    for (const auto& host : pool.hosts()->hosts) host->budget.listeners += pool.quota().listeners;
  }
}

void SharedLimits::trim_listeners() {
  std::map<const Quota*, int> kept;
  for (auto& each : pools_) {
    ManagedPool& pool = each.second;
    if (pool.quota().listeners == 0) continue;
    closer_.retire(pool, [&](const ManagedPool::Entry& entry) -> const char* {
      if (!entry.server->listens || entry.server->close_reason != nullptr) return nullptr;
      const Permit::Quotas quotas = pool.quotas(entry.host.get());
      const auto shared = std::span(quotas).subspan(1);
      for (const Quota* quota : shared) {
        if (!quota->allows_listeners(kept[quota] + 1))
          return "a lowered limit leaves no room for it";
      }
      for (const Quota* quota : shared) ++kept[quota];
      return nullptr;
    });
  }
}

void SharedLimits::trim_hosts(Time now) {
  const Settings& settings = config_->settings;
  for (const auto& [id, pool] : holders_)
    pool->pool().set_reclaim(Pool::Reclaim::OverHostBudget, false);
  for (const auto& host : hosts_.all()) {
    const Quota& budget = budget_of(*host);
    const bool limits_idle =
        settings.max_idle_connections_percent < 100 && host->max_connections > 0;
    if (budget.excess() <= 0 && !limits_idle) continue;

    std::vector<ManagedPool*> pools;
    std::vector<HostShare> shares;
    for (const auto& [id, pool] : holders_) {
      if (pool->count_under(budget) == 0) continue;
      pools.push_back(pool);
      shares.push_back({pool->live() - pool->minimum(), pool->idle_servers(&budget)});
    }
    const HostRules rules{budget.excess(), host->percent(settings.max_idle_connections_percent),
                          settings.max_idle_connections_delay};
    const std::vector<Trim> trims = plan_trim(rules, shares, now);
    for (std::size_t i = 0; i < pools.size(); ++i) {
      closer_.close_idle(*pools[i], trims[i].idle);
      if (trims[i].reclaims) pools[i]->pool().set_reclaim(Pool::Reclaim::OverHostBudget, true);
    }
  }
}

}  // namespace cistern
