#include "pooler/backend/read_history.h"

#include <algorithm>

namespace cistern {

void ReadHistory::Entry::note_fast() {
  fast_runs_ = std::min(fast_runs_ + 1, kProof);
  debt_ = std::max(debt_ - 1, 0);
}

// One pause of the machine makes many reads slow in a row, which says no more than one would.
void ReadHistory::Entry::note_slow() {
  constexpr int kPenalty = 400;
  constexpr int kMostDebt = 5 * kPenalty;
  if (is_fast()) debt_ = std::min(debt_ + kPenalty, kMostDebt);
  fast_runs_ = 0;
}

// The quickest is forgotten in time, as the table may have grown or the server moved.
Duration ReadHistory::Entry::note_round_trip(Duration took, Time now) {
  constexpr auto kTurn = std::chrono::seconds(30);
  if (now - turned_at_ >= kTurn) {
    quickest_ = {took, quickest_[0]};
    turned_at_ = now;
  }
  quickest_[0] = std::min(quickest_[0], took);
  limit_cost(took);
  return took - std::ranges::min(quickest_);
}

}  // namespace cistern
