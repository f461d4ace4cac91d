#pragma once

#include <array>
#include <cstdint>

namespace cistern::insights {

// A histogram of durations in fixed memory. Percentiles are within 0.4% of the true value.
class Durations {
 public:
  void add(double milliseconds);

  std::int64_t count() const { return count_; }
  double longest() const { return longest_; }
  // The nearest-rank percentile. Requires count() > 0.
  double percentile(double fraction) const;

 private:
  // A bucket is a float's exponent and leading fraction bits, for 2^-10 to 2^38 ms.
  static constexpr int kFractionBits = 8;
  static constexpr int kExponents = 48;

  std::array<std::int64_t, kExponents << kFractionBits> buckets_{};
  std::int64_t count_ = 0;
  double longest_ = 0;
};

}  // namespace cistern::insights
