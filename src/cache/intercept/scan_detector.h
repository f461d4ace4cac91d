// Tells a scan from random access, by the blocks that one descriptor is asked for.
#pragma once

#include <algorithm>

#include "cache/store/store.h"

namespace cistern::cache {

class ScanDetector {
 public:
  Store::Access note(uint32_t block, uint32_t count) {
    // The last request again: one read may be noted when it is issued and when it is made.
    if (block + count != next_) {
      const bool continues = block - next_ <= kLongestSkip;
      streak_ = std::min(continues ? streak_ + count : count, kScanPages);
      next_ = block + count;
    }
    return streak_ == kScanPages ? Store::Access::Scan : Store::Access::Random;
  }

 private:
  // A scan skips pages that are in shared buffers, or that another worker reads.
  static constexpr uint32_t kLongestSkip = 32;
  static constexpr uint32_t kScanPages = 8;

  uint32_t next_ = 0;
  uint32_t streak_ = 0;
};

}  // namespace cistern::cache
