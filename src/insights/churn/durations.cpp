#include "insights/churn/durations.h"

#include <algorithm>
#include <bit>
#include <cmath>

namespace cistern::insights {
namespace {

constexpr int kFloatFractionBits = 23;
constexpr float kShortestDuration = 1.0F / 1024;
constexpr auto kShortestBits = std::bit_cast<std::uint32_t>(kShortestDuration);

}  // namespace

void Durations::add(double milliseconds) {
  const float value = std::max(static_cast<float>(milliseconds), kShortestDuration);
  const std::size_t bucket =
      (std::bit_cast<std::uint32_t>(value) - kShortestBits) >> (kFloatFractionBits - kFractionBits);
  ++buckets_[std::min(bucket, buckets_.size() - 1)];
  ++count_;
  longest_ = std::max(longest_, milliseconds);
}

double Durations::percentile(double fraction) const {
  auto rank = static_cast<std::int64_t>(std::ceil(fraction * static_cast<double>(count_)));
  if (rank >= count_) return longest_;
  std::uint32_t bucket = 0;
  while ((rank -= buckets_[bucket]) > 0) ++bucket;
  if (bucket == 0) return 0;
  return std::bit_cast<float>(kShortestBits + (bucket << (kFloatFractionBits - kFractionBits)));
}

}  // namespace cistern::insights
