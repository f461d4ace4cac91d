// Tells a scan from random access, by the blocks that one descriptor is asked for.
#pragma once

#include <algorithm>

#include "cache/store/slot.h"

namespace cistern::cache {

class ScanDetector {
 public:
  Access note(uint32_t block, uint32_t count) {
    // The last request again: one read may be noted when it is issued and when it is made.
    if (block + count != next_) {
      const uint32_t skipped = block - next_;
      if (skipped > kLongestSkip) *this = {};
      streak_ = std::min(streak_ + count, kScanPages);
      density_ = std::min(density_ - std::min(density_, skipped / 2) + count, kLongestReach);
      next_ = block + count;
    }
    return streak_ == kScanPages ? Access::Scan : Access::Random;
  }

  // How many pages are worth reading ahead: more as a scan goes on, and none if it skips most.
  uint32_t reach() const { return density_ < kScanPages ? 0 : std::max(density_, kShortestReach); }

  // Whether the present run has had to wait for storage. The OS then reads ahead of it, so its
  // later pages seem to have been in memory.
  bool is_cold() const { return cold_; }
  void mark_cold() { cold_ = true; }

 private:
  // A scan skips pages that are in shared buffers, or that another worker reads.
  static constexpr uint32_t kLongestSkip = 32;
  static constexpr uint32_t kScanPages = 8;
  static constexpr uint32_t kShortestReach = 32;
  static constexpr uint32_t kLongestReach = 224;

  uint32_t next_ = 0;
  uint32_t streak_ = 0;
  uint32_t density_ = 0;  // Grows while more than a third of the pages are read.
  bool cold_ = false;
};

}  // namespace cistern::cache
