#pragma once

#include <atomic>
#include <cstdint>
#include <functional>
#include <mutex>
#include <vector>

#include "pooler/pool/wait_queue.h"

namespace cistern {

// A copy of what a pool knows of one of its groups.
struct GroupReport {
  std::uint64_t key = 0;
  std::string application;
  std::string class_name;
  int held = 0;
  int waiting = 0;
  int wanted = 0;  // further servers that those could use, within their class's max_servers
  GroupTotals totals;
  std::uint64_t errors = 0;
  std::uint64_t shed = 0;
  std::uint64_t warnings = 0;

  GroupReport& operator+=(const GroupReport& other);
};

// The idle servers and the waiters of one database and user, shared by all workers.
//
// It only lends: opening and closing servers is decided elsewhere, off the query path. A server is
// given to a waiter's worker, never taken, and no thread touches another worker's waiters outside
// the lock.
class Pool {
 public:
  explicit Pool(int workers) : queue_(workers) {}

  struct Rules {
    bool paused = false;  // nothing is lent, and what comes back goes to the control thread
    bool round_robin = false;
    bool reserves = true;                    // long work leaves room for short
    Duration check_delay = Duration::max();  // a server idle for this long must be checked
  };
  void set_rules(Rules rules);
  // The most servers that clients may have at once, however many are open.
  void set_limit(int limit);

  // What would make one idle server better than another, and whom it is for.
  struct Wish {
    std::uint64_t server = 0;
    std::uint64_t settings_hash = 0;
    const GroupSpec* group = nullptr;  // without it, the waiter stays in the group that it was in
  };
  struct Checkout {
    PooledServer* server = nullptr;
    bool queued = false;  // with a server too, that one needs a check, and counts as returning
    bool ask_for_more = false;  // the pool may be able to grow, and nobody has asked yet
  };
  // Lends an idle server, or queues the waiter by its `since`, or first if `urgent`.
  Checkout checkout(Waiter& waiter, Wish wish, Time now, bool urgent = false);
  // An idle server that needs no check, if there is one.
  PooledServer* try_checkout(Time now, bool even_unchecked = false);
  // Takes a waiter out of the queue, if it is in it.
  void withdraw(Waiter& waiter);
  // Takes out a worker's longest waiter.
  Waiter* withdraw_first(int worker);

  // The waiter of this worker that should have the server next, if it is this worker's turn. A
  // server with a head start goes only to one who takes that.
  Waiter* pass_on(PooledServer& server, int worker, Time now, bool has_head_start = false);

  struct Return {
    enum class To : std::uint8_t { Idle, Worker, Control } to = To::Idle;
    int worker = 0;                // which must then call `claim`
    const char* reason = nullptr;  // to close it for; null if the pool is only paused
  };
  // Takes back a server that is attached to no worker.
  Return give_back(PooledServer& server, Time now);
  // The waiter for a server that `give_back` sent to this worker; null if it has left.
  Waiter* claim(int worker, PooledServer& server, Time now);
  // For a server that changes hands in none of those ways: it is a group's, or nobody's.
  void begin_loan(PooledServer& server, const GroupSpec& group, Time now);
  void end_loan(PooledServer& server, Time now);

  // An idle server that a waiter may now have, as a limit or a reserve has given way. It is for
  // `give_back`.
  PooledServer* take_for_waiter(Time now);
  // Says which servers their clients have left unused for long.
  void note_unused(std::span<const PooledServer* const> servers);
  std::vector<GroupReport> report_groups(Time now);

  // While the pool is paused or its database is away, a wait is no sign of overload. One thread
  // says when that is.
  void set_outage(bool outage, Time now);
  // From when a wait is one; kNever during an outage.
  Time steady_since() const { return steady_since_.load(std::memory_order_relaxed); }

  // Counts servers that are being checked or reset. As they will soon be back, they count against
  // the waiters when the pool decides whether to grow.
  void add_returning(int change);

  // Counts servers that pins keep with their clients, and that the pool may therefore replace.
  void add_pinned(int change) { pinned_.fetch_add(change, std::memory_order_relaxed); }
  int pinned() const { return pinned_.load(std::memory_order_relaxed); }

  // Why a busy server is wanted back, to be closed.
  enum class Reclaim : std::uint8_t {
    ForOtherPool,
    OverLimit,
    OverHostBudget,
    Unsuitable,
    Rebalance
  };
  // While any of these stands, the next server that comes back is closed, which ends them all.
  // Each is made and withdrawn without regard to the others.
  void set_reclaim(Reclaim why, bool wanted);
  static const char* reason_for(Reclaim why);
  // Shows `take` the idle servers, oldest first, under the lock. Removes those that it picks.
  std::vector<PooledServer*> remove_idle(const std::function<bool(PooledServer&)>& take);

  struct Census {
    int idle = 0;
    int waiting = 0;
    int returning = 0;
    int held_back = 0;           // waiters that a limit would keep from a new server too
    Time longest_wait = kNever;  // since when
    Time longest_pick = kNever;  // of a waiter for whom only some servers will do

    bool needs_server() const { return waiting - held_back > returning; }
  };
  Census census();
  // The same, and says whether the next waiter should ask for more servers.
  Census census(bool can_grow);
  // Whether one who listens has waited since `time`, and no waiter has been served since then.
  bool stalls_listener(Time time);

 private:
  bool needs_check(const PooledServer& server, Time now) const {
    return elapsed(server.idle_since, now) >= rules_.check_delay;
  }
  PooledServer* choose_idle(Wish wish, Time now) const;
  PooledServer* choose_reader(Wish wish) const;
  void take_idle(PooledServer& server);
  PooledServer* choose_for(const Waiter& waiter) const;
  int idle_count() const { return static_cast<int>(idle_.size()); }
  Census count();

  std::mutex mutex_;
  IntrusiveList<PooledServer> idle_;  // the longest idle first
  WaitQueue queue_;
  Rules rules_;
  Time served_at_;
  Time reviewed_at_;
  Time outage_began_at_;
  std::atomic<Time> steady_since_{Time()};
  std::atomic<int> pinned_{0};
  int returning_ = 0;
  bool asked_ = false;
  std::atomic<unsigned> reclaims_{0};  // a bit for each
  bool has_had_picks_ = false;
};

}  // namespace cistern
