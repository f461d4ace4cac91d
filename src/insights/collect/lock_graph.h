#pragma once

#include <cstdint>
#include <map>
#include <set>
#include <span>
#include <string>
#include <vector>

#include "insights/collect/connection.h"

// Who waits for whom, from one reading of pg_locks. pg_blocking_pids() gives the same answer, but
// scans the whole queue for each waiter, which in a pile-up would add to the server's trouble.
namespace cistern::insights {

struct Lock {
  std::string object;
  std::int64_t pid = 0;  // of a prepared transaction: minus its transaction id
  std::string mode;
  bool granted = false;
  double waiting_since = 0;
};

struct LockWait {
  double since = 0;  // on the server's clock
  // The holders of conflicting locks or, if there are none, the first such request in the queue.
  std::vector<std::int64_t> blockers;
};

using LockWaits = std::map<std::int64_t, LockWait>;  // by process id

// Asks for the locks of these types that someone waits for, and for how many the server has.
std::string lock_query(const std::set<std::string>& types);
std::vector<Lock> read_locks(const Rows& rows);

LockWaits find_lock_waits(std::span<const Lock> locks);

}  // namespace cistern::insights
