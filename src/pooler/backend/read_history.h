#pragma once

#include <algorithm>
#include <array>
#include <cstdint>

#include "pooler/wire/time.h"

namespace cistern {

// How the short reads of each fingerprint have fared. A collision only forgets one.
class ReadHistory {
 public:
  class Entry {
   public:
    // Its last few runs were fast.
    bool is_fast() const { return fast_runs_ == kProof; }
    // So were all but about one in 400, lately.
    bool is_steady() const { return is_fast() && debt_ == 0; }
    // How long a run keeps the next request in its batch waiting.
    Duration cost() const { return cost_; }

    void note_fast();
    void note_slow();
    // For a run with nothing ahead of it on its server. Returns how much longer it took than the
    // quickest has lately.
    Duration note_round_trip(Duration took, Time now);
    // For one that was behind another: the time between their replies.
    void note_cost(Duration took) { cost_ += (took - cost_) / 8; }
    void limit_cost(Duration most) { cost_ = std::min(cost_, most); }

   private:
    static constexpr int kProof = 8;

    int fast_runs_ = 0;
    int debt_ = 0;  // in fast runs
    Duration cost_ = Duration::max();
    std::array<Duration, 2> quickest_{Duration::max(),
                                      Duration::max()};  // now, and the turn before
    Time turned_at_;
  };

  // Null if it is not known.
  Entry* find(std::uint64_t key) {
    Slot& slot = slots_[key % slots_.size()];
    return slot.key == key ? &slot.entry : nullptr;
  }
  Entry& find_or_add(std::uint64_t key) {
    Slot& slot = slots_[key % slots_.size()];
    if (slot.key != key) slot = {key};
    return slot.entry;
  }

 private:
  struct Slot {
    std::uint64_t key = 0;
    Entry entry;
  };
  std::array<Slot, 4093> slots_{};
};

}  // namespace cistern
