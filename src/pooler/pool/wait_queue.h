#pragma once

#include <climits>

#include "pooler/pool/fair_share.h"
#include "pooler/pool/waiter.h"

namespace cistern {

// A pool's waiters, and whose turn it is: by FairShare between groups, and by age within one. It
// has no lock or clock. `free` counts the servers that nobody has, with the one that is on offer.
class WaitQueue {
 public:
  static constexpr int kUnlimited = INT_MAX / 2;

  explicit WaitQueue(int workers) : share_(workers), own_(workers), promised_(workers) {}

  FairShare& share() { return share_; }
  bool empty() const { return waiting_ == 0; }
  // The most servers that clients may have at once.
  void set_limit(int limit) { limit_ = limit; }
  // Whether long work leaves room for short.
  void set_reserving(bool reserves) { reserves_ = reserves; }

  // Whether no limit keeps the group from one more server.
  bool has_room_for(const Group* group) const {
    return group == nullptr || (share_.lent() < limit_ && group->room_for(1) > 0);
  }
  bool may_borrow(const Group* group, int free, Time now) const;

  // By its `since`, or first if it is urgent.
  void add(Waiter& waiter);
  // From wherever it is.
  void remove(Waiter& waiter);
  // Null if nobody may have the server.
  Waiter* next_for(const PooledServer& server, int free, Time now);
  // The same, if that or one with nearly as good a claim is this worker's.
  Waiter* next_on(int worker, const PooledServer& server, int free, Time now);
  Waiter* longest_on(int worker);

  // Takes the waiter out, and counts the server as its group's.
  void serve(Waiter& waiter, PooledServer& server, Time now);
  // The same for a server that has yet to reach the waiter's worker, which then serves `promised`.
  void promise(Waiter& waiter, PooledServer& server, Time now);
  Waiter* promised(int worker) const { return promised_[worker].front(); }

  struct Count {
    int waiting = 0;
    int held_back = 0;           // those for whom another server would be of no use
    Time longest_wait = kNever;  // since when
    Time longest_pick = kNever;  // of a waiter for whom only some servers will do
  };
  Count count(int free, bool with_picks, Time now);
  bool has_listener_since(Time time);

 private:
  struct Claim {
    Waiter* waiter = nullptr;
    Seconds rank = Seconds::max();
  };

  Group& group_of(const Waiter& waiter) { return waiter.group != nullptr ? *waiter.group : own_; }
  // `local` is the best of `worker`'s waiters, each taken for the longest of its group.
  Claim best_claim(const PooledServer& server, int free, Time now, int worker, Claim& local);
  template <typename Visit>
  void for_each_waiting_group(Visit&& visit);

  FairShare share_;
  Group own_;  // the pooler's own work, which no rule holds back and no account counts
  std::vector<IntrusiveList<Waiter>> promised_;  // a server is on its way to the worker for each
  int waiting_ = 0;
  int limit_ = kUnlimited;
  bool reserves_ = true;
};

}  // namespace cistern
