// A limit on the rate of writes to the cache disk, shared by all processes.
#pragma once

#include <algorithm>
#include <atomic>
#include <chrono>

namespace cistern::cache {

// Lives in zeroed shared memory.
class WriteBudget {
 public:
  static constexpr int kPagesPerSecond = 500;
  static constexpr int kBurstPages = 4096;

  // Takes this many pages' worth, if there is any left.
  bool spend(std::chrono::steady_clock::time_point now, int pages = 1) {
    constexpr int64_t kCost = std::nano::den / kPagesPerSecond;
    const int64_t time = std::chrono::nanoseconds(now.time_since_epoch()).count();
    int64_t repaid = repaid_at_;
    do {
      if (repaid - time >= kBurstPages * kCost) return false;
    } while (!repaid_at_.compare_exchange_weak(repaid, std::max(repaid, time) + pages * kCost));
    return true;
  }

 private:
  std::atomic<int64_t> repaid_at_;  // When what has been spent will have been earned.
};

}  // namespace cistern::cache
