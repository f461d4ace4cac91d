#include "pooler/cluster/wal_history.h"

#include <algorithm>

namespace cistern {

void WalHistory::add(std::uint64_t position, Time now) {
  constexpr std::size_t kMostSamples = 8192;
  if (!samples_.empty() && position == samples_.back().position) return;
  if (!samples_.empty() && position < samples_.back().position) clear();
  if (samples_.size() == kMostSamples) thin_older_half();
  samples_.push_back({position, now});
}

void WalHistory::thin_older_half() {
  const auto pairs = static_cast<std::ptrdiff_t>(samples_.size() / 4);
  for (std::ptrdiff_t i = 0; i < pairs; ++i) {
    samples_[i] = {samples_[2 * i + 1].position, samples_[2 * i].time};
  }
  samples_.erase(samples_.begin() + pairs, samples_.begin() + 2 * pairs);
}

bool WalHistory::has(std::uint64_t position) const {
  return std::ranges::binary_search(samples_, position, {}, &Sample::position);
}

Time WalHistory::passed(std::uint64_t position) const {
  const auto beyond = std::ranges::upper_bound(samples_, position, {}, &Sample::position);
  return beyond == samples_.end() ? kNever : beyond->time;
}

}  // namespace cistern
