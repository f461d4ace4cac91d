#include "pooler/sizing/safeguards.h"

#include <algorithm>

namespace cistern {

Stall follow_stall(Stall stall, const Stall::Facts& facts) {
  if (facts.finished != stall.finished) {
    stall.finished = facts.finished;
    stall.limit = 0;
    stall.steps = std::clamp(facts.lent - stall.base, 0, stall.steps);
    stall.since = facts.now;
  } else if (!facts.has_waiters) {
    stall.since = facts.now;
  } else if (facts.now - stall.since >= std::chrono::seconds(stall.steps + 1)) {
    if (stall.steps == 0) stall.base = facts.lent;
    stall.limit = facts.lent + 1;
    stall.since = facts.now;
    ++stall.steps;
  }
  return stall;
}

int connection_budget(const ConnectionRoom& room) {
  constexpr int kFewest = 2;  // with none, the pools could not even ask again
  return std::max((room.max_connections - room.reserved - room.others) * 9 / 10, kFewest);
}

}  // namespace cistern
