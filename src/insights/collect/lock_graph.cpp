#include "insights/collect/lock_graph.h"

#include <fmt/format.h>

#include <algorithm>
#include <array>

namespace cistern::insights {
namespace {

constexpr std::size_t kMostBlockers = 8;

// The table of conflicting lock modes in PostgreSQL's manual: each row has an X for every mode, in
// this order, that it conflicts with.
constexpr std::array<std::pair<std::string_view, std::string_view>, 8> kLockModes = {{
    {"AccessShareLock", ".......X"},
    {"RowShareLock", "......XX"},
    {"RowExclusiveLock", "....XXXX"},
    {"ShareUpdateExclusiveLock", "...XXXXX"},
    {"ShareLock", "..XX.XXX"},
    {"ShareRowExclusiveLock", "..XXXXXX"},
    {"ExclusiveLock", ".XXXXXXX"},
    {"AccessExclusiveLock", "XXXXXXXX"},
}};

struct LockRequest {
  const Lock* lock;
  std::size_t mode;

  bool conflicts_with(const LockRequest& other) const {
    return lock->pid != other.lock->pid && kLockModes[mode].second[other.mode] == 'X';
  }
};

// `queue` has the holders of one object, and then its waiters in order.
LockWait wait_in(std::span<const LockRequest> queue, const LockRequest& waiter) {
  LockWait wait{waiter.lock->waiting_since};
  for (const LockRequest& other : queue) {
    const bool enough = wait.blockers.size() >= (other.lock->granted ? kMostBlockers : 1);
    if (enough || &other == &waiter) break;
    if (waiter.conflicts_with(other) && std::ranges::count(wait.blockers, other.lock->pid) == 0) {
      wait.blockers.push_back(other.lock->pid);
    }
  }
  return wait;
}

}  // namespace

std::string lock_query(const std::set<std::string>& types) {
  // A lock that anyone waits for has left the fast path. The types are the server's own words.
  return fmt::format(R"sql(
WITH every AS MATERIALIZED (SELECT * FROM pg_locks),
  shared AS MATERIALIZED (
    SELECT concat_ws(' ', locktype, database, relation, page, tuple, virtualxid, transactionid,
                     classid, objid, objsubid) AS object,
           pid, virtualtransaction, mode, granted, waitstart
    FROM every WHERE NOT fastpath AND locktype IN ('{}'))
SELECT object, mode, granted, date_part('epoch', coalesce(waitstart, now())) AS since,
       coalesce(pid, (SELECT -min(transactionid::text::bigint) FROM every
                      WHERE pid IS NULL AND virtualtransaction = shared.virtualtransaction
                        AND granted)) AS pid,
       (SELECT count(*) FROM every) AS locks
FROM shared WHERE object IN (SELECT object FROM shared WHERE NOT granted))sql",
                     fmt::join(types, "', '"));
}

std::vector<Lock> read_locks(const Rows& rows) {
  std::vector<Lock> locks;
  locks.reserve(rows.size());
  for (int i = 0; i < rows.size(); ++i) {
    locks.push_back({std::string(rows.raw(i, "object")), rows.integer(i, "pid"),
                     std::string(rows.raw(i, "mode")), rows.raw(i, "granted") == "t",
                     rows.number(i, "since")});
  }
  return locks;
}

LockWaits find_lock_waits(std::span<const Lock> locks) {
  std::map<std::string_view, std::vector<LockRequest>> queues;
  for (const Lock& lock : locks) {
    const auto* mode =
        std::ranges::find_if(kLockModes, [&](const auto& each) { return each.first == lock.mode; });
    if (mode == kLockModes.end()) continue;  // a predicate lock, which blocks nobody
    queues[lock.object].push_back({&lock, static_cast<std::size_t>(mode - kLockModes.begin())});
  }
  LockWaits waits;
  for (auto& [object, queue] : queues) {
    std::ranges::sort(queue, {}, [](const LockRequest& each) {
      return std::pair(each.lock->granted ? 0 : each.lock->waiting_since, each.lock->pid);
    });
    for (const LockRequest& each : queue) {
      if (!each.lock->granted) waits[each.lock->pid] = wait_in(queue, each);
    }
  }
  return waits;
}

}  // namespace cistern::insights
