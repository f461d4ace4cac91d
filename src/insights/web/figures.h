#pragma once

#include <functional>
#include <optional>
#include <string_view>

#include "insights/history/overview.h"

// Figures that are worked out from the stored metrics. One that is not known is empty.
namespace cistern::insights {

// Looks a metric up, in one step or in a whole view.
using Lookup = std::function<Measure(std::string_view)>;

inline std::optional<double> mean_of(const Measure& measure) {
  return measure.count > 0 ? std::optional(measure.mean()) : std::nullopt;
}

inline std::optional<double> ratio(double part, double whole) {
  return whole > 0 ? std::optional(part / whole) : std::nullopt;
}

// Among the reads that needed a disk. Where the OS served nearly all, that would only mislead.
inline std::optional<double> cache_hit_ratio(const Lookup& of) {
  const double hits = of(metric::kCacheHits).sum, from_disk = hits + of(metric::kCacheMisses).sum;
  if (from_disk < 0.01 * (hits + of(metric::kStorageReads).sum)) return std::nullopt;
  return ratio(hits, from_disk);
}

}  // namespace cistern::insights
