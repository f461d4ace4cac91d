// How long a page takes to read, lately.
#pragma once

#include <array>
#include <atomic>
#include <optional>

#include "cache/store/slot.h"
#include "cache/store/system.h"

namespace cistern::cache {

// A mean in which older reads count for less and less. Lives in zeroed shared memory.
class ReadCost {
 public:
  void add(uint64_t pages, Clock::duration time) {
    uint64_t sums = sums_ += static_cast<uint64_t>(time / kUnit) << kPageBits | pages;
    while (
        pages_in(sums) >= kMemory &&
        !sums_.compare_exchange_weak(sums, time_in(sums) / 2 << kPageBits | pages_in(sums) / 2)) {
    }
  }

  std::optional<Clock::duration> per_page() const {
    const uint64_t sums = sums_;
    if (pages_in(sums) == 0) return std::nullopt;
    return kUnit * static_cast<int64_t>(time_in(sums)) / static_cast<int64_t>(pages_in(sums));
  }

 private:
  static constexpr Clock::duration kUnit = std::chrono::nanoseconds(100);
  static constexpr int kPageBits = 20;
  static constexpr uint64_t kMemory = 65536;

  static uint64_t time_in(uint64_t sums) { return sums >> kPageBits; }
  static uint64_t pages_in(uint64_t sums) { return sums % (uint64_t{1} << kPageBits); }

  std::atomic<uint64_t> sums_;  // In one word, so that the two always agree.
};

// One value for each kind of access. A page of a scan costs a fraction of what a lone one does.
template <typename T>
struct ByAccess : std::array<T, 2> {
  T& operator[](Access access) { return this->data()[static_cast<size_t>(access)]; }
  const T& operator[](Access access) const { return this->data()[static_cast<size_t>(access)]; }
};

inline constexpr std::array kAccesses = {Access::Random, Access::Scan};

}  // namespace cistern::cache
