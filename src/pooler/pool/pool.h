#pragma once

#include <atomic>
#include <cstdint>
#include <functional>
#include <mutex>
#include <vector>

#include "pooler/pool/intrusive_list.h"
#include "pooler/wire/time.h"

namespace cistern {

// What a pool knows of a server. While the server is idle, the pool's lock guards these.
struct PooledServer {
  PooledServer* list_before = nullptr;
  PooledServer* list_after = nullptr;
  std::uint64_t id = 0;
  std::uint64_t settings_hash = 0;
  Time idle_since;
  bool awaited = false;          // its last client may come back for currval or lastval
  bool has_definitions = false;  // of custom settings, which some requests must not find
  bool stays_idle = false;       // its last use does not count as one
  // Any thread may set this static text; the server is then closed instead of being used again.
  std::atomic<const char*> close_reason{nullptr};
  // Where a pool balances over readers: how many such servers of this one's host are not idle.
  std::atomic<int>* host_load = nullptr;

  void count_as_busy(int change) const {
    if (host_load != nullptr) host_load->fetch_add(change, std::memory_order_relaxed);
  }
};

// One who wants a server. It belongs to one worker, and must stay put while it is queued.
struct Waiter {
  enum class Place : std::uint8_t { None, Waiting, Promised };
  Waiter* list_before = nullptr;
  Waiter* list_after = nullptr;
  Time since;
  std::uint16_t worker_index = 0;
  Place place = Place::None;
  bool listens = false;  // for notifications
  // Set if only some servers will do. Any thread may call it, under the pool's lock.
  bool (*picks)(const Waiter&, const PooledServer&) = nullptr;

  bool accepts(const PooledServer& server) const {
    return picks == nullptr || picks(*this, server);
  }
};

// The idle servers and the waiters of one database and user, shared by all workers.
//
// It only lends: opening and closing servers is decided elsewhere, off the query path. A server is
// given to a waiter's worker, never taken, and no thread touches another worker's waiters outside
// the lock.
class Pool {
 public:
  explicit Pool(int workers) : queues_(workers) {}

  struct Rules {
    bool paused = false;  // nothing is lent, and what comes back goes to the control thread
    bool round_robin = false;
    Duration check_delay = Duration::max();  // a server idle for this long must be checked
  };
  void set_rules(Rules rules);

  // What would make one idle server better than another.
  struct Wish {
    std::uint64_t server = 0;
    std::uint64_t settings_hash = 0;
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

  // The waiter of this worker that should have the server next, if it is this worker's turn.
  Waiter* pass_on(const PooledServer& server, int worker, Time now);

  struct Return {
    enum class To : std::uint8_t { Idle, Worker, Control } to = To::Idle;
    int worker = 0;                // which must then call `claim`
    const char* reason = nullptr;  // to close it for; null if the pool is only paused
  };
  // Takes back a server that is attached to no worker.
  Return give_back(PooledServer& server, Time now);
  // The waiter for a server that `give_back` sent to this worker; null if it has left.
  Waiter* claim(int worker);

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
    Time longest_wait = kNever;  // since when
    Time longest_idle = kNever;
    Time longest_pick = kNever;  // of a waiter for whom only some servers will do

    bool needs_server() const { return waiting > returning; }
  };
  Census census();
  // The same, and says whether the next waiter should ask for more servers.
  Census census(bool can_grow);
  // Whether one who listens has waited since `time`, and no waiter has been served since then.
  bool stalls_listener(Time time);

 private:
  struct Queue {
    IntrusiveList<Waiter> waiting;
    IntrusiveList<Waiter> promised;  // a server is on its way to the worker for each
  };

  bool needs_check(const PooledServer& server, Time now) const {
    return elapsed(server.idle_since, now) >= rules_.check_delay;
  }
  PooledServer* choose_idle(Wish wish, Time now) const;
  PooledServer* choose_reader(Wish wish) const;
  void take_idle(PooledServer& server);
  PooledServer* choose_for(const Waiter& waiter) const;
  static Waiter* first_for(const Queue& queue, const PooledServer& server);
  Waiter* longest_for(const PooledServer& server);
  static Waiter* take_first(IntrusiveList<Waiter>& list);
  Census count();

  std::mutex mutex_;
  IntrusiveList<PooledServer> idle_;  // the longest idle first
  std::vector<Queue> queues_;
  Rules rules_;
  Time served_at_;
  std::atomic<int> pinned_{0};
  int returning_ = 0;
  bool asked_ = false;
  std::atomic<unsigned> reclaims_{0};  // a bit for each
  bool has_had_picks_ = false;
};

}  // namespace cistern
