#include "pooler/pool/pool.h"

#include <algorithm>
#include <bit>
#include <utility>

namespace cistern {

void Pool::set_rules(Rules rules) {
  const std::lock_guard lock(mutex_);
  rules_ = rules;
}

Pool::Checkout Pool::checkout(Waiter& waiter, Wish wish, Time now, bool urgent) {
  const std::lock_guard lock(mutex_);
  const bool picks = waiter.picks != nullptr;
  has_had_picks_ |= picks;
  Checkout result{.server = picks ? choose_for(waiter) : choose_idle(wish, now)};
  if (result.server != nullptr) {
    take_idle(*result.server);
    if (!needs_check(*result.server, now)) return result;
    ++returning_;
  } else {
    result.ask_for_more = !std::exchange(asked_, true) || picks;
  }
  IntrusiveList<Waiter>& waiting = queues_[waiter.worker_index].waiting;
  // Only one that a live upgrade brings has waited for longer than those that are here.
  Waiter* before = urgent ? nullptr : waiting.back();
  while (before != nullptr && before->since > waiter.since) before = before->list_before;
  waiting.insert_after(before, waiter);
  waiter.place = Waiter::Place::Waiting;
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
  Queue& queue = queues_[waiter.worker_index];
  const Waiter::Place place = std::exchange(waiter.place, Waiter::Place::None);
  if (place == Waiter::Place::Waiting) queue.waiting.remove(waiter);
  if (place == Waiter::Place::Promised) queue.promised.remove(waiter);
}

Waiter* Pool::withdraw_first(int worker) {
  const std::lock_guard lock(mutex_);
  return take_first(queues_[worker].waiting);
}

Waiter* Pool::take_first(IntrusiveList<Waiter>& list) {
  Waiter* waiter = list.front();
  if (waiter == nullptr) return nullptr;
  list.remove(*waiter);
  waiter->place = Waiter::Place::None;
  return waiter;
}

Waiter* Pool::first_for(const Queue& queue, const PooledServer& server) {
  Waiter* waiter = queue.waiting.front();
  while (waiter != nullptr && !waiter->accepts(server)) waiter = waiter->list_after;
  return waiter;
}

Waiter* Pool::longest_for(const PooledServer& server) {
  Waiter* longest = nullptr;
  for (const Queue& queue : queues_) {
    Waiter* first = first_for(queue, server);
    if (first != nullptr && (longest == nullptr || first->since < longest->since)) longest = first;
  }
  return longest;
}

Waiter* Pool::pass_on(const PooledServer& server, int worker, Time now) {
  const std::lock_guard lock(mutex_);
  Waiter* local = first_for(queues_[worker], server);
  if (local == nullptr || rules_.paused || reclaims_.load(std::memory_order_relaxed) != 0 ||
      server.close_reason != nullptr)
    return nullptr;
  // Moving a server to another thread costs a wake-up, so a waiter here goes first unless one
  // elsewhere has waited clearly longer. The margin is a share of the wait, which keeps it fair
  // however short the transactions are.
  const Duration longest = elapsed(longest_for(server)->since, now);
  if (elapsed(local->since, now) < longest - longest / 8) return nullptr;
  served_at_ = now;
  queues_[worker].waiting.remove(*local);
  local->place = Waiter::Place::None;
  return local;
}

Pool::Return Pool::give_back(PooledServer& server, Time now) {
  const std::lock_guard lock(mutex_);
  if (const char* reason = server.close_reason) return {Return::To::Control, 0, reason};
  if (rules_.paused) return {Return::To::Control};
  if (const unsigned reclaims = reclaims_.load(std::memory_order_relaxed)) {
    reclaims_ = 0;
    return {Return::To::Control, 0, reason_for(static_cast<Reclaim>(std::countr_zero(reclaims)))};
  }
  if (Waiter* waiter = longest_for(server)) {
    Queue& queue = queues_[waiter->worker_index];
    queue.waiting.remove(*waiter);
    served_at_ = now;
    waiter->place = Waiter::Place::Promised;
    queue.promised.push_back(*waiter);
    return {Return::To::Worker, waiter->worker_index};
  }
  if (!server.stays_idle) server.idle_since = now;
  server.count_as_busy(-1);
  idle_.push_back(server);
  return {};
}

Waiter* Pool::claim(int worker) {
  const std::lock_guard lock(mutex_);
  return take_first(queues_[worker].promised);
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
    case Reclaim::OverHostBudget: return "over max_connections_percent";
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
  Census census{.idle = static_cast<int>(idle_.size()), .returning = returning_};
  for (const Queue& queue : queues_) {
    census.waiting += static_cast<int>(queue.waiting.size());
    const Waiter* first = queue.waiting.front();
    if (first != nullptr) census.longest_wait = std::min(census.longest_wait, first->since);
    // Those who pick have been given a server once already, and so go to the front.
    for (int looks = 0; first != nullptr && looks < 64 && has_had_picks_;
         ++looks, first = first->list_after) {
      if (first->picks != nullptr)
        census.longest_pick = std::min(census.longest_pick, first->since);
    }
  }
  if (!idle_.empty()) census.longest_idle = idle_.front()->idle_since;
  return census;
}

bool Pool::stalls_listener(Time time) {
  const std::lock_guard lock(mutex_);
  if (served_at_ > time) return false;
  for (const Queue& queue : queues_) {
    for (Waiter* each = queue.waiting.front(); each != nullptr; each = each->list_after) {
      if (each->listens && each->since <= time) return true;
    }
  }
  return false;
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
