#include "insights/collect/culprits.h"

#include <algorithm>
#include <set>
#include <tuple>

namespace cistern::insights {
namespace {

// In seconds. docs/reference/dashboard.md states these rules.
constexpr std::int64_t kShortestWaitShown = 1;
constexpr std::int64_t kShortestWaitBlamed = 3;
constexpr std::int64_t kLongIdleSeconds = 5;
constexpr std::int64_t kShortestIdleBlamed = 30;
constexpr std::size_t kMostSessionsKept = 100;

bool is_idle_in_transaction(const Session& session) {
  return session.state == "idle in transaction" || session.state == kFailedTransaction;
}

class BlockingTree {
 public:
  BlockingTree(std::span<const Backend> backends, const LockWaits& waits, double now) {
    for (const Backend& each : backends) backends_[each.session.pid] = &each;
    for (const auto& [pid, wait] : waits) {
      if (now - wait.since >= kShortestWaitShown) add_wait(pid, wait, now);
    }
    for (const auto& [pid, direct] : waiters_) sessions_[pid].victims = std::ssize(victims_of(pid));
  }

  // Those who wait for nobody, and have kept someone waiting for long. Where victims give up
  // sooner, under a lock_timeout, it is enough that the blocker has long been idle.
  std::vector<Session> culprits() const {
    const auto has_lasted = [&](std::int64_t pid) {
      return sessions_.at(pid).state_seconds >= kShortestWaitBlamed;
    };
    std::vector<Session> found;
    for (const auto& [pid, direct] : waiters_) {
      const bool idle = !backends_.at(pid)->moves_on && has_lasted(pid);
      if (!sessions_.at(pid).blocked_by.empty() ||
          (!idle && std::ranges::none_of(victims_of(pid), has_lasted))) {
        continue;
      }
      found.push_back(sessions_.at(pid));
      found.back().blame = Blame::Blocking;
    }
    return found;
  }

  // A blocker has more victims than any of those, so cutting the list never cuts a branch off.
  std::vector<Session> sessions() const {
    std::vector<Session> all;
    all.reserve(sessions_.size());
    for (const auto& [pid, session] : sessions_) all.push_back(session);
    std::ranges::sort(all, std::greater{}, [](const Session& each) {
      return std::tuple(each.victims, each.state_seconds, -each.pid);
    });
    all.resize(std::min(all.size(), kMostSessionsKept));
    return all;
  }

 private:
  const Backend* find(std::int64_t pid) const {
    const auto found = backends_.find(pid);
    return found == backends_.end() ? nullptr : found->second;
  }

  void add_wait(std::int64_t pid, const LockWait& wait, double now) {
    const Backend* waiter = find(pid);
    if (waiter == nullptr || waiter->state_changed > wait.since ||
        !waiter->session.names[Dimension::Wait].starts_with("Lock:")) {
      return;  // that wait has ended
    }
    for (const std::int64_t holder : wait.blockers) {
      const Backend* blocker = find(holder);
      if (blocker != nullptr && blocker->leader != 0) blocker = find(blocker->leader);
      if (blocker == nullptr || blocker == waiter || blocker->session.pid == waiter->leader)
        continue;
      const std::int64_t blocker_pid = blocker->session.pid;
      if (!waiters_[blocker_pid].insert(pid).second) continue;
      sessions_.try_emplace(blocker_pid, blocker->session);
      Session& session = sessions_.try_emplace(pid, waiter->session).first->second;
      session.blocked_by.push_back(blocker_pid);
      session.state_seconds = static_cast<std::int64_t>(now - wait.since);
    }
  }

  std::set<std::int64_t> victims_of(std::int64_t pid) const {
    std::set<std::int64_t> victims;
    for (std::vector<std::int64_t> next = {pid}; !next.empty();) {
      const auto direct = waiters_.find(next.back());
      next.pop_back();
      if (direct == waiters_.end()) continue;
      for (const std::int64_t victim : direct->second) {
        if (victim != pid && victims.insert(victim).second) next.push_back(victim);
      }
    }
    return victims;
  }

  std::map<std::int64_t, const Backend*> backends_;
  std::map<std::int64_t, Session> sessions_;
  std::map<std::int64_t, std::set<std::int64_t>> waiters_;  // by blocker
};

// Every snapshot reaches back to the oldest open transaction, so age alone would blame bystanders.
bool holds_back_vacuum(const Backend& backend) {
  const Session& session = backend.session;
  if (session.xid_age < 1000 || backend.leader != 0) return false;
  return session.transaction_seconds >= 60 ||
         (!backend.moves_on && session.xid_age >= 100'000 && session.transaction_seconds >= 5);
}

}  // namespace

void find_culprits(std::span<const Backend> backends, const LockWaits& waits, double now,
                   Sample& sample) {
  const BlockingTree tree(backends, waits, now);
  sample.blocking = tree.sessions();
  sample.culprits = tree.culprits();
  const auto blame = [&](const Session& session, Blame what) {
    sample.culprits.push_back(session);
    sample.culprits.back().blame = what;
  };

  double blocked = 0, long_idle = 0;
  const Session* oldest = nullptr;
  const auto age = [](const Session& each) {
    return std::pair(each.xid_age, each.transaction_seconds);
  };
  for (const Backend& backend : backends) {
    const Session& session = backend.session;
    if (session.names[Dimension::Wait].starts_with("Lock:") &&
        session.state_seconds >= kShortestWaitShown) {
      ++blocked;
    }
    if (is_idle_in_transaction(session) && session.state_seconds >= kLongIdleSeconds) ++long_idle;
    if (is_idle_in_transaction(session) && session.state_seconds >= kShortestIdleBlamed) {
      blame(session, Blame::IdleTransaction);
    }
    if (holds_back_vacuum(backend) && (oldest == nullptr || age(session) > age(*oldest))) {
      oldest = &session;
    }
  }
  if (oldest != nullptr) blame(*oldest, Blame::HoldingVacuum);
  sample.measure(metric::kBlocked, blocked);
  sample.measure(metric::kLongIdle, long_idle);
}

}  // namespace cistern::insights
