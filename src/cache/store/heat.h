// Which stretches of pages are read most, so that a refill can begin with them.
#pragma once

#include <atomic>
#include <bit>
#include <limits>

#include "cache/store/key.h"
#include "cache/store/system.h"

namespace cistern::cache {

// An extent is this many pages, from a block that is a multiple of it.
inline constexpr uint32_t kExtentPages = 32;

// Approximate: extents share counters, and a race may lose a count.
class Heat {
 public:
  static constexpr uint32_t kHighestLevel = 16;

  Heat() : counters_(size_t{1} << 20) {}
  explicit operator bool() const { return static_cast<bool>(counters_); }

  void note_read(const PageKey& key) { raise(counter_of(key), counter_of(key) + 1U); }

  // Rises by one when the reads double.
  uint32_t level(const PageKey& key) const { return std::bit_width(counter_of(key).load()); }
  void restore(const PageKey& key, uint32_t level) { raise(counter_of(key), (1U << level) / 2); }

  // Halves the counts if there are many. Time alone does not, so a quiet night forgets nothing.
  void age() {
    constexpr uint64_t kMeanCount = 16;
    uint64_t sum = 0;
    for (const auto& counter : counters_.all()) sum += counter;
    if (sum < kMeanCount * counters_.size()) return;
    for (auto& counter : counters_.all()) counter.store(counter / 2, std::memory_order_relaxed);
  }

 private:
  static void raise(std::atomic<uint16_t>& counter, uint32_t count) {
    if (count > counter && count <= std::numeric_limits<uint16_t>::max()) {
      counter.store(count, std::memory_order_relaxed);
    }
  }

  std::atomic<uint16_t>& counter_of(const PageKey& key) const {
    return counters_[set_of({key.fork, key.block / kExtentPages}, counters_.size())];
  }

  SharedArray<std::atomic<uint16_t>> counters_;
};

}  // namespace cistern::cache
