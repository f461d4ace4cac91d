#include "insights/history/traffic.h"

#include <algorithm>
#include <cmath>

namespace cistern::insights {
namespace {

constexpr double kBucketsADoubling = 4;

template <typename Counts>
void add_counts(Counts& to, const Counts& from, std::int64_t times) {
  for (const auto& [key, count] : from) {
    const std::int64_t sum = to[key] += count * times;
    if (sum <= 0) to.erase(key);
  }
}

}  // namespace

std::int64_t Traffic::bucket_of(double upper_bound_us) {
  return std::llround(kBucketsADoubling * std::log2(std::max(upper_bound_us, 1.0)));
}

void Traffic::add(const Traffic& other, std::int64_t times) {
  calls += other.calls * times;
  errors += other.errors * times;
  wait_us += other.wait_us * times;
  add_counts(latencies, other.latencies, times);
  add_counts(error_codes, other.error_codes, times);
}

std::optional<double> Traffic::percentile_ms(double share) const {
  std::int64_t total = 0, within = 0;
  for (const auto& [bucket, count] : latencies) total += count;
  for (const auto& [bucket, count] : latencies) {
    within += count;
    if (static_cast<double>(within) >= share * static_cast<double>(total)) {
      return std::exp2(static_cast<double>(bucket) / kBucketsADoubling) / 1000;
    }
  }
  return std::nullopt;
}

}  // namespace cistern::insights
