#include "pooler/pool/pool.h"

#include <algorithm>
#include <bit>
#include <utility>

namespace cistern {

GroupReport& GroupReport::operator+=(const GroupReport& other) {
  held += other.held;
  waiting += other.waiting;
  wanted += other.wanted;
  totals += other.totals;
  errors += other.errors;
  shed += other.shed;
  warnings += other.warnings;
  return *this;
}

void Pool::set_rules(Rules rules) {
  const std::lock_guard lock(mutex_);
  rules_ = rules;
  queue_.set_reserving(rules.reserves);
}

void Pool::set_limit(int limit) {
  const std::lock_guard lock(mutex_);
  queue_.set_limit(limit);
}

Pool::Checkout Pool::checkout(Waiter& waiter, Wish wish, Time now, bool urgent) {
  const std::lock_guard lock(mutex_);
  const bool picks = waiter.picks != nullptr;
  has_had_picks_ |= picks;
  waiter.urgent = urgent;
  if (wish.group != nullptr) waiter.group = &queue_.share().join(*wish.group, now);
  Checkout result;
  if (!idle_.empty() && queue_.may_borrow(waiter.group, idle_count(), now))
    result.server = picks ? choose_for(waiter) : choose_idle(wish, now);
  if (result.server != nullptr) {
    take_idle(*result.server);
    if (!needs_check(*result.server, now)) {
      queue_.serve(waiter, *result.server, now);
      return result;
    }
    ++returning_;
  } else if (queue_.has_room_for(waiter.group)) {
    result.ask_for_more = !std::exchange(asked_, true) || picks;
  }
  queue_.add(waiter);
  result.queued = true;
  return result;
}

PooledServer* Pool::try_checkout(Time now, bool even_unchecked) {
  const std::lock_guard lock(mutex_);
  PooledServer* server = choose_idle({}, now);
  if (server == nullptr || (needs_check(*server, now) && !even_unchecked)) return nullptr;
  take_idle(*server);
  return server;
}

PooledServer* Pool::choose_for(const Waiter& waiter) const {
  PooledServer* server = rules_.paused ? nullptr : idle_.back();
  while (server != nullptr && !waiter.accepts(*server)) server = server->list_before;
  return server;
}

// The last server used, whose caches are warm, unless one near it suits better. One that another
// client awaits is the last resort, and then the one that has been awaited longest. Those without
// definitions are left for the requests that need them.
PooledServer* Pool::choose_idle(Wish wish, Time now) const {
  if (rules_.paused) return nullptr;
  if (!idle_.empty() && idle_.back()->host_load != nullptr) return choose_reader(wish);
  if (rules_.round_robin && wish.server == 0) return idle_.front();
  constexpr int kMostLooks = 32;
  constexpr auto kAwaitedFor = std::chrono::seconds(1);
  PooledServer* best = nullptr;
  int least = 0;
  PooledServer* server = idle_.back();
  for (int looks = 0; server != nullptr && looks < kMostLooks;
       ++looks, server = server->list_before) {
    if (server->id == wish.server) return server;
    const bool awaited = server->awaited && elapsed(server->idle_since, now) < kAwaitedFor;
    const int cost = (awaited ? 4 : 0) + (has_had_picks_ && !server->has_definitions ? 2 : 0) +
                     (server->settings_hash != wish.settings_hash ? 1 : 0);
    if (best == nullptr || cost < least || (cost == least && awaited)) {
      best = server;
      least = cost;
    }
    if (least == 0 && wish.server == 0) break;
  }
  return best;
}

// The one whose host has the least work, and among those the last used that suits.
PooledServer* Pool::choose_reader(Wish wish) const {
  PooledServer* best = nullptr;
  std::pair<int, bool> least;
  for (PooledServer* server = idle_.back(); server != nullptr; server = server->list_before) {
    if (server->id == wish.server) return server;
    const int load =
        server->host_load != nullptr ? server->host_load->load(std::memory_order_relaxed) : 0;
    const std::pair cost(load, !rules_.round_robin && server->settings_hash != wish.settings_hash);
    if (best != nullptr && (rules_.round_robin ? cost > least : cost >= least)) continue;
    best = server;
    least = cost;
  }
  return best;
}

void Pool::take_idle(PooledServer& server) {
  idle_.remove(server);
  server.count_as_busy(1);
}

void Pool::withdraw(Waiter& waiter) {
  const std::lock_guard lock(mutex_);
  queue_.remove(waiter);
}

Waiter* Pool::withdraw_first(int worker) {
  const std::lock_guard lock(mutex_);
  Waiter* waiter = queue_.longest_on(worker);
  if (waiter != nullptr) queue_.remove(*waiter);
  return waiter;
}

Waiter* Pool::pass_on(PooledServer& server, int worker, Time now, bool has_head_start) {
  const std::lock_guard lock(mutex_);
  queue_.share().settle(server.loan, now);
  if (rules_.paused || reclaims_.load(std::memory_order_relaxed) != 0 ||
      server.close_reason != nullptr)
    return nullptr;
  Waiter* next = queue_.next_on(worker, server, idle_count() + 1, now);
  if (next == nullptr || (has_head_start && !next->takes_head_start)) return nullptr;
  served_at_ = now;
  queue_.serve(*next, server, now);
  return next;
}

Pool::Return Pool::give_back(PooledServer& server, Time now) {
  const std::lock_guard lock(mutex_);
  queue_.share().settle(server.loan, now);
  if (const char* reason = server.close_reason) return {Return::To::Control, 0, reason};
  if (rules_.paused) return {Return::To::Control};
  if (const unsigned reclaims = reclaims_.load(std::memory_order_relaxed)) {
    reclaims_ = 0;
    return {Return::To::Control, 0, reason_for(static_cast<Reclaim>(std::countr_zero(reclaims)))};
  }
  if (Waiter* waiter = queue_.next_for(server, idle_count() + 1, now)) {
    served_at_ = now;
    queue_.promise(*waiter, server, now);
    return {Return::To::Worker, waiter->worker_index};
  }
  if (!server.stays_idle) server.idle_since = now;
  server.count_as_busy(-1);
  idle_.push_back(server);
  return {};
}

Waiter* Pool::claim(int worker, PooledServer& server, Time now) {
  const std::lock_guard lock(mutex_);
  queue_.share().settle(server.loan, now);
  Waiter* waiter = queue_.promised(worker);
  if (waiter != nullptr) queue_.serve(*waiter, server, now);
  return waiter;
}

void Pool::begin_loan(PooledServer& server, const GroupSpec& group, Time now) {
  const std::lock_guard lock(mutex_);
  queue_.share().lend(server.loan, queue_.share().join(group, now), 0, now);
}

void Pool::end_loan(PooledServer& server, Time now) {
  const std::lock_guard lock(mutex_);
  queue_.share().settle(server.loan, now);
}

PooledServer* Pool::take_for_waiter(Time now) {
  const std::lock_guard lock(mutex_);
  reviewed_at_ = now;
  PooledServer* server = rules_.paused || queue_.empty() ? nullptr : idle_.back();
  while (server != nullptr && queue_.next_for(*server, idle_count(), now) == nullptr)
    server = server->list_before;
  if (server != nullptr) take_idle(*server);
  return server;
}

void Pool::note_unused(std::span<const PooledServer* const> servers) {
  const std::lock_guard lock(mutex_);
  for (const auto& group : queue_.share().groups()) group->usage.stuck = false;
  for (const PooledServer* server : servers) {
    if (server->loan.group != nullptr) server->loan.group->usage.stuck = true;
  }
}

std::vector<GroupReport> Pool::report_groups(Time now) {
  const std::lock_guard lock(mutex_);
  std::vector<GroupReport> reports;
  for (const auto& group : queue_.share().groups()) {
    queue_.share().count(*group, now);
    const GroupIncidents& incidents = group->incidents;
    reports.push_back({group->key, group->application, group->class_name, group->held,
                       group->waiting, group->room_for(group->waiting), group->totals,
                       incidents.errors, incidents.shed, incidents.warnings});
  }
  return reports;
}

// After an outage the pool has its servers to open, and a backlog that is nobody's fault.
void Pool::set_outage(bool outage, Time now) {
  constexpr Duration kLongestRecovery = std::chrono::seconds(1);
  if (outage == (steady_since() == kNever)) return;
  if (outage) outage_began_at_ = now;
  steady_since_ =
      outage ? kNever : now + std::min(elapsed(outage_began_at_, now), kLongestRecovery);
}

void Pool::add_returning(int change) {
  const std::lock_guard lock(mutex_);
  returning_ += change;
}

void Pool::set_reclaim(Reclaim why, bool wanted) {
  const unsigned bit = 1U << static_cast<unsigned>(why);
  if (((reclaims_ & bit) != 0) != wanted) wanted ? reclaims_ |= bit : reclaims_ &= ~bit;
}

const char* Pool::reason_for(Reclaim why) {
  switch (why) {
    case Reclaim::ForOtherPool: break;
    case Reclaim::OverLimit: return "too many servers in the pool";
    case Reclaim::OverHostBudget: return "over its host's budget of connections";
    case Reclaim::Unsuitable: return "a client needs a server without its residue";
    case Reclaim::Rebalance: return "rebalancing readers";
  }
  return "evicted";
}

std::vector<PooledServer*> Pool::remove_idle(const std::function<bool(PooledServer&)>& take) {
  const std::lock_guard lock(mutex_);
  std::vector<PooledServer*> removed;
  for (PooledServer* server = idle_.front(); server != nullptr; server = server->list_after) {
    if (take(*server)) removed.push_back(server);
  }
  for (PooledServer* server : removed) take_idle(*server);
  return removed;
}

Pool::Census Pool::count() {
  const WaitQueue::Count waiters =
      queue_.count(std::max(idle_count(), 1), has_had_picks_, reviewed_at_);
  return {.idle = idle_count(),
          .waiting = waiters.waiting,
          .returning = returning_,
          .held_back = waiters.held_back,
          .longest_wait = waiters.longest_wait,
          .longest_pick = waiters.longest_pick};
}

bool Pool::stalls_listener(Time time) {
  const std::lock_guard lock(mutex_);
  return served_at_ <= time && queue_.has_listener_since(time);
}

Pool::Census Pool::census() {
  const std::lock_guard lock(mutex_);
  return count();
}

Pool::Census Pool::census(bool can_grow) {
  const std::lock_guard lock(mutex_);
  const Census census = count();
  asked_ = !can_grow || census.needs_server();
  return census;
}

}  // namespace cistern
