#include "pooler/pool/wait_queue.h"

#include <utility>

namespace cistern {
namespace {

Waiter* first_for(const IntrusiveList<Waiter>& queue, const PooledServer& server) {
  Waiter* waiter = queue.front();
  while (waiter != nullptr && !waiter->accepts(server)) waiter = waiter->list_after;
  return waiter;
}

Waiter* longer(Waiter* one, Waiter* other) {
  return one == nullptr || (other != nullptr && other->since < one->since) ? other : one;
}

Waiter* longest_for(const Group& group, const PooledServer& server) {
  Waiter* longest = nullptr;
  for (const auto& queue : group.queues) longest = longer(longest, first_for(queue, server));
  return longest;
}

}  // namespace

template <typename Visit>
void WaitQueue::for_each_waiting_group(Visit&& visit) {
  for (const auto& group : share_.groups()) {
    if (group->waiting > 0) visit(*group);
  }
  if (own_.waiting > 0) visit(own_);
}

bool WaitQueue::may_borrow(const Group* group, int free, Time now) const {
  if (group == nullptr || group == &own_) return true;
  return has_room_for(group) &&
         (!reserves_ || share_.may_borrow(*group, std::min(free, limit_ - share_.lent()), now));
}

void WaitQueue::add(Waiter& waiter) {
  Group& group = group_of(waiter);
  IntrusiveList<Waiter>& queue = group.queues[waiter.worker_index];
  // Only one that a live upgrade brings has waited for longer than those that are here.
  Waiter* before = waiter.urgent ? nullptr : queue.back();
  while (before != nullptr && before->since > waiter.since) before = before->list_before;
  queue.insert_after(before, waiter);
  waiter.place = Waiter::Place::Waiting;
  ++group.waiting;
  ++waiting_;
}

void WaitQueue::remove(Waiter& waiter) {
  const Waiter::Place place = std::exchange(waiter.place, Waiter::Place::None);
  if (place == Waiter::Place::Promised) promised_[waiter.worker_index].remove(waiter);
  if (place != Waiter::Place::Waiting) return;
  Group& group = group_of(waiter);
  group.queues[waiter.worker_index].remove(waiter);
  --group.waiting;
  --waiting_;
}

WaitQueue::Claim WaitQueue::best_claim(const PooledServer& server, int free, Time now, int worker,
                                       Claim& local) {
  Claim best;
  for_each_waiting_group([&](Group& group) {
    Waiter* longest = longest_for(group, server);
    if (longest == nullptr || !may_borrow(&group, free, now)) return;
    Seconds rank{};
    if (&group == &own_) {
      // It comes last here, and goes by age against the best of the others.
      if (!longest->urgent && longer(best.waiter, longest) != longest) return;
      rank = Seconds::min();
    } else if (group.waiting < waiting_) {
      rank = longest->urgent ? Seconds::min() : share_.rank(group, now);
    }
    if (rank <= best.rank) best = {longest, rank};
    if (worker < 0 || rank > local.rank) return;

    // Moving a server to another thread costs a wake-up, so a waiter here goes first unless one
    // elsewhere has waited clearly longer. The margin is a share of the wait, which keeps it fair
    // however short the transactions are.
    Waiter* here = first_for(group.queues[worker], server);
    const Duration wait = elapsed(longest->since, now);
    if (here != nullptr && elapsed(here->since, now) >= wait - wait / 8) local = {here, rank};
  });
  return best;
}

Waiter* WaitQueue::next_for(const PooledServer& server, int free, Time now) {
  Claim none;
  return empty() ? nullptr : best_claim(server, free, now, -1, none).waiter;
}

Waiter* WaitQueue::next_on(int worker, const PooledServer& server, int free, Time now) {
  constexpr Seconds kWorthMoving{0.001};
  if (empty()) return nullptr;
  Claim local;
  const Claim best = best_claim(server, free, now, worker, local);
  return local.rank <= best.rank + kWorthMoving ? local.waiter : nullptr;
}

Waiter* WaitQueue::longest_on(int worker) {
  Waiter* longest = nullptr;
  for_each_waiting_group(
      [&](const Group& group) { longest = longer(longest, group.queues[worker].front()); });
  return longest;
}

void WaitQueue::serve(Waiter& waiter, PooledServer& server, Time now) {
  const bool queued = waiter.place != Waiter::Place::None;
  remove(waiter);
  if (waiter.group == nullptr) return;
  Group& group = *waiter.group;
  share_.lend(server.loan, group, waiter.requests, now);
  waiter.over_limit = group.warns && group.max_servers > 0 && share_.is_over_limit(group);
  if (waiter.urgent) return;  // it was counted when it had its first server
  group.totals.served += waiter.requests;
  group.totals.delayed += queued ? waiter.requests : 0;
  group.totals.wait_time += elapsed(waiter.since, now) * waiter.requests;
}

void WaitQueue::promise(Waiter& waiter, PooledServer& server, Time now) {
  remove(waiter);
  waiter.place = Waiter::Place::Promised;
  promised_[waiter.worker_index].push_back(waiter);
  if (waiter.group != nullptr) share_.lend(server.loan, *waiter.group, 0, now);
}

WaitQueue::Count WaitQueue::count(int free, bool with_picks, Time now) {
  Count count{.waiting = waiting_};
  int wanted = 0;
  for_each_waiting_group([&](const Group& group) {
    if (&group != &own_) wanted += group.room_for(group.waiting);
    const bool may_pick = with_picks && may_borrow(&group, free, now);
    for (const auto& queue : group.queues) {
      const Waiter* first = queue.front();
      if (first != nullptr) count.longest_wait = std::min(count.longest_wait, first->since);
      // Those who pick have been given a server once already, and so go to the front.
      for (int looks = 0; first != nullptr && looks < 64 && may_pick;
           ++looks, first = first->list_after) {
        if (first->picks != nullptr)
          count.longest_pick = std::min(count.longest_pick, first->since);
      }
    }
  });
  count.held_back = waiting_ - own_.waiting - std::clamp(limit_ - share_.lent(), 0, wanted);
  return count;
}

bool WaitQueue::has_listener_since(Time time) {
  bool found = false;
  for_each_waiting_group([&](const Group& group) {
    for (const auto& queue : group.queues) {
      for (const Waiter* each = queue.front(); each != nullptr; each = each->list_after)
        found |= each->listens && each->since <= time;
    }
  });
  return found;
}

}  // namespace cistern
