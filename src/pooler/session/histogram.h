#pragma once

#include <algorithm>
#include <array>
#include <bit>
#include <cstdint>

#include "pooler/wire/time.h"

namespace cistern {

// Counts durations in buckets that double, so that finding one takes no search.
struct Histogram {
  static constexpr std::size_t kBounded = 22;  // up to 134 s; one more takes the rest
  static constexpr unsigned kFirstBits = 6;    // the first ends at 64 microseconds

  // The longest duration that a bucket takes.
  static constexpr Duration bound(std::size_t bucket) {
    return Duration(std::int64_t{1} << (kFirstBits + bucket));
  }

  void add(Duration duration, std::uint64_t times = 1) {
    const auto below = static_cast<std::uint64_t>(std::max<std::int64_t>(duration.count() - 1, 0));
    buckets[std::min<std::size_t>(std::bit_width(below >> kFirstBits), kBounded)] += times;
  }

  Histogram& operator+=(const Histogram& other) {
    for (std::size_t i = 0; i < buckets.size(); ++i) buckets[i] += other.buckets[i];
    return *this;
  }

  std::array<std::uint64_t, kBounded + 1> buckets{};
};

}  // namespace cistern
