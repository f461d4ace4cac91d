#pragma once

#include <cstdint>

#include "pooler/wire/time.h"

// What bounds a pool that sizes itself, from below and above. Both are pure.

namespace cistern {

// Lets a pool in which nothing finishes have one more server after a second, another two seconds
// later, and so on. An application that needs one more to go on soon has it, and yet a minute
// behind a blocked lock adds only ten, even if some of the requests that get those servers finish.
struct Stall {
  struct Facts {
    Time now;
    std::uint64_t finished = 0;  // so far
    int lent = 0;
    bool has_waiters = false;
  };

  int limit = 0;  // the servers that it may lend for that reason
  int steps = 0;  // that it has taken, and whose servers have not come back
  int base = 0;   // the servers that were lent before the first
  Time since;
  std::uint64_t finished = 0;
};
Stall follow_stall(Stall stall, const Stall::Facts& facts);

// A host's connections, as it last told.
struct ConnectionRoom {
  int max_connections = 0;
  int reserved = 3;  // for superusers, by default
  int others = 0;    // that this process has not opened
};
// The most that this process may have there. It is a share of what the others leave, so some are
// always free, and processes that all want more come to equal parts.
int connection_budget(const ConnectionRoom& room);

}  // namespace cistern
