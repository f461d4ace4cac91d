#include "pooler/pool/fair_share.h"

#include <utility>

#include "pooler/wire/hash.h"

namespace cistern {
namespace {

// No group is further ahead of the others than this, nor a loan expected to last longer. So the
// past is soon forgiven, and between groups of very long work it is the count of servers that
// decides.
constexpr Seconds kHorizon{1};
// A stalled group goes first after waiting for this long, whatever its weight.
constexpr Seconds kPatience{2};
constexpr auto kLately = std::chrono::seconds(5);
// Work is long beside other work if it takes this long, and so many times as long.
constexpr Seconds kLong{0.010};
constexpr double kLongRatio = 8;
// The most of a pool that is kept free. Short work needs little, and long work pays for each.
constexpr int kReservePercent = 15;

bool is_known(Seconds typical) { return typical != Seconds::max(); }

// How long its loans last, going by the present ones too.
Seconds length_of(const Group& group, Time now) {
  const Group::Usage& its = group.usage;
  if (group.held == 0) return its.typical;
  return std::max<Seconds>(its.typical, its.ages / group.held + (now - its.counted_at));
}

bool is_short_beside(const Group& group, Seconds length, Time now) {
  const Group::Usage& its = group.usage;
  const Seconds typical = std::min({its.typical, its.recent.typical, its.earlier.typical});
  return is_known(typical) && typical <= length / kLongRatio && now - its.asked_at < kLately;
}

// It has no server, or may be keeping those that it has until it gets another.
bool is_stalled(const Group& group, Time now) {
  return (group.held == 0 || group.usage.stuck) && now - group.usage.progress_at >= kPatience;
}

void note_demand(Group& group, Time now) {
  Group::Usage& its = group.usage;
  if (now >= its.window_end) {
    its.earlier = std::exchange(its.recent, {});
    if (now >= its.window_end + kLately) its.earlier = {};
    its.window_end = now + kLately;
  }
  its.recent.demand = std::max(its.recent.demand, group.held + group.waiting + 1);
  its.asked_at = now;
}

}  // namespace

Group& FairShare::join(const GroupSpec& spec, Time now) {
  Group& group = find(spec, now);
  group.weight = spec.weight;
  group.max_servers = spec.max_servers;
  group.warns = spec.warns;
  note_demand(group, now);
  if (group.waiting == 0) {
    // What it did not ask for is not owed to it.
    count(group, now);
    group.usage.service = std::max(group.usage.service, front_);
    group.usage.progress_at = group.usage.queued_at = now;
  }
  return group;
}

Group& FairShare::find(const GroupSpec& spec, Time now) {
  for (const auto& group : groups_) {
    if (group->key == spec.key) return *group;
  }
  // Those without an application's name are as few as the classes are.
  const bool is_bounded = spec.application.empty() || spec.application == kOthers;
  Group* group = vacancy(is_bounded || groups_.size() < kMostGroups, now);
  if (group == nullptr) {
    return find({.key = ~stable_hash(spec.class_name),
                 .application = kOthers,
                 .class_name = spec.class_name},
                now);
  }
  group->key = spec.key;
  group->application = spec.application;
  group->class_name = spec.class_name;
  group->totals = {};
  group->incidents.errors = group->incidents.shed = group->incidents.warnings = 0;
  group->usage = {};
  return *group;
}

Group* FairShare::vacancy(bool may_add, Time now) {
  const auto idle_since = [](const auto& group) {
    return group->held + group->waiting == 0 ? group->usage.progress_at : kNever;
  };
  if (groups_.size() >= kMostGroups) {
    const auto& idlest = *std::ranges::min_element(groups_, {}, idle_since);
    if (elapsed(idle_since(idlest), now) >= kLately) return idlest.get();
  }
  return may_add ? groups_.emplace_back(std::make_unique<Group>(workers_)).get() : nullptr;
}

void FairShare::count(Group& group, Time now) const {
  Group::Usage& its = group.usage;
  if (now <= its.counted_at) return;  // each worker has a time of its own
  const Seconds had = Seconds(now - std::exchange(its.counted_at, now)) * group.held;
  group.totals.server_time += had;
  its.ages += had;
  its.service = std::clamp(its.service + had / group.weight, front_ - kHorizon * (lent_ + 1),
                           front_ + kHorizon);
}

void FairShare::lend(Loan& loan, Group& group, int requests, Time now) {
  count(group, now);
  front_ = std::max(front_, group.usage.service);
  loan = {&group, now, requests};
  ++group.held;
  ++lent_;
  group.usage.progress_at = now;
}

void FairShare::settle(Loan& loan, Time now) {
  Group* group = std::exchange(loan.group, nullptr);
  if (group == nullptr) return;
  count(*group, now);
  --group->held;
  --lent_;
  Group::Usage& its = group->usage;
  const Seconds took = std::max<Seconds>(now - loan.since, {});
  its.ages = group->held > 0 ? std::max(its.ages - took, {}) : Seconds::zero();
  its.progress_at = now;
  its.stuck = false;
  if (!loan.used) return;
  group->totals.finished += loan.requests;
  its.typical = is_known(its.typical) ? its.typical + (took - its.typical) * 0.125 : took;
  its.recent.typical = std::min(its.recent.typical, its.typical);
}

// A group that has finished nothing yet may be of either kind. It gets one server to show which.
bool FairShare::may_borrow(const Group& group, int free, Time now) const {
  const Group::Usage& its = group.usage;
  const int servers = lent_ + free;
  if (groups_.size() == 1 || servers == 1 || (group.held == 0 && !is_known(its.typical)))
    return true;
  const Seconds length = length_of(group, now);
  if (length < kLong) return true;

  int wanted = 0;
  int room = free - 1;
  for (const auto& other : groups_) {
    if (other.get() == &group || !is_short_beside(*other, length, now)) continue;
    wanted += std::max(other->usage.recent.demand, other->usage.earlier.demand);
    room += other->held;
  }
  if (room >= std::min(wanted, std::max(servers * kReservePercent / 100, 1))) return true;
  // An application that needs one more connection to go on must not wait for ever beside free ones.
  return is_stalled(group, now);
}

Seconds FairShare::rank(Group& group, Time now) const {
  count(group, now);
  const Group::Usage& its = group.usage;
  if (is_stalled(group, now)) return its.progress_at - now - kHorizon * (lent_ + 1);
  // With what its loans will yet take, or long work would get many servers before one has told.
  // But a loan from before it began to wait, such as a pinned one, says nothing of the next.
  const Seconds age = std::min<Seconds>(length_of(group, now), now - its.queued_at);
  const Seconds length = is_known(its.typical) ? std::max(its.typical, age) : its.ages;
  return its.service + std::min(length, kHorizon) * (group.held + 1) / group.weight;
}

bool FairShare::is_over_limit(const Group& group) const {
  int held = 0;
  for (const auto& other : groups_) held += other->class_name == group.class_name ? other->held : 0;
  return held > group.max_servers;
}

}  // namespace cistern
