#pragma once

#include <cstdint>
#include <span>

#include "insights/collect/lock_graph.h"
#include "insights/history/sample.h"

namespace cistern::insights {

// A session, or something else that holds locks or old rows, as the server described it.
struct Backend {
  Session session;
  std::int64_t leader = 0;   // of a parallel worker
  double state_changed = 0;  // on the server's clock
  bool moves_on = false;     // whether it is at work, and so will let go of old rows by itself
};

// Adds to `sample` who blocks whom, and who is to blame for that or for other harm. `waits` may be
// a few seconds older than `backends`. `now` is on the server's clock.
void find_culprits(std::span<const Backend> backends, const LockWaits& waits, double now,
                   Sample& sample);

}  // namespace cistern::insights
