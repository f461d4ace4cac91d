#include "pooler/control/planner.h"

#include <algorithm>

namespace cistern {
namespace {

using namespace std::chrono_literals;
using Step = Growth::Step;
using Scope = Growth::Scope;

std::vector<HostUse> uses_of(const PoolFacts& pool) {
  std::vector<HostUse> uses;
  uses.reserve(pool.hosts.size());
  for (const HostFacts& host : pool.hosts) uses.push_back(host.use);
  return uses;
}

// Opens a server, unless a quota that the pool shares is in the way.
Growth within_shared_quotas(const PoolFacts& pool, std::size_t host, bool insists) {
  const HostFacts& its = pool.hosts[host];
  const Scope full = !pool.database.has_room() ? Scope::Database
                     : !pool.user.has_room()   ? Scope::User
                     : !its.budget.has_room()  ? Scope::Host
                                               : Scope::None;
  if (full == Scope::None && !its.learning_budget) return {.step = Step::Open, .host = host};
  return {.step = Step::MakeRoom, .host = host, .full = full, .insists = insists};
}

Growth for_waiters(const PoolFacts& pool, std::size_t host, Time now) {
  // LISTEN must not shut a client out of a pool whose other servers are all held.
  const bool stalled = pool.listener_stalled && pool.own.cap > 1;
  const int extra = pool.replacements() + pool.room_for_listener() + (stalled ? 1 : 0);
  const bool overdue = now >= expiry(pool.census.longest_wait, pool.reserve_timeout);
  Growth growth;
  if (pool.own.has_room(extra + (overdue ? pool.reserve : 0))) {
    growth = within_shared_quotas(pool, host, pool.live() <= pool.kept());
    growth.uses_reserve = growth.step == Step::Open && !pool.own.has_room(extra);
  }
  growth.unstalls_listener = stalled;
  return growth;
}

Growth plan_opening(const PoolFacts& pool, Time now) {
  if (!pool.wants_server() && pool.live() >= pool.minimum) return {};
  const auto host = choose_host(pool);
  if (!host) return {.step = Step::NoHost};
  if (pool.wants_replication) {
    Growth growth{.step = Step::MakeRoom, .host = *host, .full = Scope::Pool, .insists = true};
    if (pool.has_room()) growth = within_shared_quotas(pool, *host, true);
    growth.for_replication = true;
    return growth;
  }
  if (pool.wants_server()) return for_waiters(pool, *host, now);
  // For its minimum, a pool takes nothing from anybody.
  const Growth growth = within_shared_quotas(pool, *host, false);
  return growth.step == Step::Open && pool.own.has_room() ? growth : Growth{};
}

}  // namespace

std::optional<std::size_t> choose_host(const PoolFacts& pool) {
  const std::vector<HostUse> uses = uses_of(pool);
  return pool.balances ? least_used(uses) : next_in_turn(uses, pool.next_host, pool.round_robin);
}

Growth plan_growth(const PoolFacts& pool, Time now) {
  // One of the busy servers may well be of the right kind.
  constexpr auto kWorthWaiting = 20ms;
  if (!pool.can_dial) return {};
  Growth growth = plan_opening(pool, now);
  const Time pick = pool.census.longest_pick;
  if (growth.step == Step::Open || pick == kNever || pool.own.closing > 0) return growth;
  if (pool.census.idle > 0) {
    growth.replace = Growth::Replace::IdleServer;
  } else if (now >= pick + kWorthWaiting) {
    growth.replace = Growth::Replace::BusyServer;
  }
  return growth;
}

// A server that has worked and is now down is expected back. One that never has may be a mistake in
// the configuration, of which clients should hear at once.
Recovery plan_recovery(const FailedRound& round, Time now) {
  constexpr Duration kRestartRetry = 100ms;
  const bool outage = round.fault == Fault::Unreachable || round.fault == Fault::Restarting;
  // A switchover may begin by making the writer read-only, which a login can see before a check.
  const bool may_be_switchover = round.fault == Fault::Other && round.awaits_check;
  Recovery recovery{.retry_at = now + round.login_retry};
  if (may_be_switchover || (outage && (round.watched || round.has_worked))) {
    recovery.down_since = std::min(round.down_since, now);
    recovery.rides_out = round.watched || elapsed(recovery.down_since, now) < round.restart_wait;
  }
  if (recovery.rides_out) recovery.retry_at = now + std::min(round.login_retry, kRestartRetry);
  recovery.refuses_newcomers = !recovery.rides_out && !round.can_serve;
  // Those already waiting for a server that is out of reach wait for the next attempt.
  recovery.refuses_waiters = recovery.refuses_newcomers && round.fault == Fault::Rejected;
  return recovery;
}

Shrink plan_shrink(const PoolFacts& pool, const ShrinkRules& rules,
                   std::span<const IdleServer> idle, Time now) {
  Shrink shrink;
  int spare = pool.live() - pool.minimum;
  const int extra = pool.reserve + pool.room_for_listener() + rules.allowance;
  int excess = std::max({pool.own.excess(extra), pool.database.excess(), pool.user.excess()});
  for (const IdleServer& server : idle) {
    const char* reason = nullptr;
    if (excess-- > 0) {
      reason = Pool::reason_for(Pool::Reclaim::OverLimit);
    } else if (server.has_news) {
      reason = "server conn crashed?";
    } else if (now >= expiry(server.connected_at, rules.lifetime)) {
      reason = "server lifetime over";
    } else if (now >= expiry(server.idle_since, rules.idle_timeout) && spare > 0) {
      reason = "server idle timeout";
    }
    if (reason == nullptr) continue;
    shrink.idle.push_back({server.id, reason});
    --spare;
  }
  shrink.over_limit = excess > 0;

  if (!pool.balances || !rules.may_rebalance || pool.own.closing > 0 || !shrink.idle.empty())
    return shrink;
  const auto crowded = overused(uses_of(pool));
  if (!crowded) return shrink;
  const auto found = std::ranges::find(idle, crowded, &IdleServer::host);
  if (found != idle.end())
    shrink.idle.push_back({found->id, Pool::reason_for(Pool::Reclaim::Rebalance)});
  shrink.rebalances = found == idle.end() && pool.census.needs_server();
  return shrink;
}

std::optional<Eviction> plan_eviction(const Quota& quota, std::span<const Holder> holders,
                                      bool insists, std::optional<int> fair_share) {
  if (quota.closing > 0 || holders.empty()) return std::nullopt;
  const auto place_of = [&](auto holder) {
    return static_cast<std::size_t>(holder - holders.begin());
  };
  const auto idlest = std::ranges::min_element(holders, {}, [](const Holder& each) {
    return each.idlest ? each.idlest->idle_since : kNever;
  });
  if (const auto& server = idlest->idlest) return Eviction{place_of(idlest), server->id};

  const auto has_too_many = [&](const Holder& each) {
    return fair_share && each.servers > *fair_share;
  };
  if (!insists && std::ranges::none_of(holders, has_too_many)) return std::nullopt;
  const auto reclaimable = [](const Holder& each) {
    return std::min(each.servers, each.returning);
  };
  const auto largest = std::ranges::max_element(holders, {}, reclaimable);
  if (reclaimable(*largest) <= 0) return std::nullopt;
  return Eviction{place_of(largest)};
}

std::vector<Trim> plan_trim(const HostRules& rules, std::span<const HostShare> shares, Time now) {
  const auto is_unused = [&](const IdleServer& server) {
    return elapsed(server.idle_since, now) >= rules.idle_delay;
  };
  int unwanted = -rules.idle_allowed;
  for (const HostShare& share : shares)
    unwanted += static_cast<int>(std::ranges::count_if(share.idle, is_unused));

  int excess = rules.excess;
  std::vector<Trim> trims(shares.size());
  for (std::size_t i = 0; i < shares.size(); ++i) {
    int spare = shares[i].spare;
    for (const IdleServer& server : shares[i].idle) {
      if (excess <= 0 && (unwanted <= 0 || spare <= 0 || !is_unused(server))) continue;
      --spare;
      if (is_unused(server)) --unwanted;
      trims[i].idle.push_back({server.id, excess-- > 0
                                              ? Pool::reason_for(Pool::Reclaim::OverHostBudget)
                                              : "over max_idle_connections_percent"});
    }
  }
  for (Trim& trim : trims) trim.reclaims = excess-- > 0;
  return trims;
}

}  // namespace cistern
