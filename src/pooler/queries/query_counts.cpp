#include "pooler/queries/query_counts.h"

#include <fmt/core.h>

#include <algorithm>
#include <bit>
#include <numeric>

namespace cistern {
namespace {

constexpr unsigned kFirstBits = 5;
constexpr std::size_t kPerDoubling = 4;

constexpr auto kBounds = [] {
  constexpr double kSteps[kPerDoubling] = {1, 1.189207115, 1.414213562, 1.681792831};
  std::array<std::int64_t, Latencies::kBuckets> bounds{};
  for (std::size_t i = 0; i < bounds.size(); ++i) {
    const std::int64_t doubled = std::int64_t{2} << (kFirstBits + i / kPerDoubling);
    bounds[i] =
        (static_cast<std::int64_t>(static_cast<double>(doubled) * kSteps[i % kPerDoubling]) + 1) /
        2;
  }
  return bounds;
}();

}  // namespace

Duration Latencies::bound(std::size_t bucket) { return Duration(kBounds[bucket]); }

void Latencies::add(Duration duration) {
  const std::int64_t micros = std::clamp(duration.count(), kBounds.front(), kBounds.back());
  std::size_t bucket =
      (std::bit_width(static_cast<std::uint64_t>(micros)) - 1 - kFirstBits) * kPerDoubling;
  while (kBounds[bucket] < micros) ++bucket;
  ++buckets_[bucket];
}

Latencies& Latencies::operator+=(const Latencies& other) {
  std::ranges::transform(buckets_, other.buckets_, buckets_.begin(), std::plus());
  return *this;
}

Duration Latencies::percentile(double share) const {
  const std::uint64_t total = std::reduce(buckets_.begin(), buckets_.end());
  std::uint64_t within = 0;
  for (std::size_t i = 0; i < kBuckets && total > 0; ++i) {
    within += buckets_[i];
    if (static_cast<double>(within) >= share * static_cast<double>(total)) return bound(i);
  }
  return {};
}

void Tally::add(std::string_view name, std::uint64_t times) {
  constexpr std::size_t kMostNames = 16;
  constexpr std::string_view kOther = "other";
  for (auto& [known, count] : counts_) {
    if (known != name) continue;
    count += times;
    return;
  }
  if (counts_.size() >= kMostNames && name != kOther) return add(kOther, times);
  counts_.emplace_back(name, times);
}

Tally& Tally::operator+=(const Tally& other) {
  for (const auto& [name, count] : other.counts_) add(name, count);
  return *this;
}

std::string Tally::text() const {
  auto sorted = counts_;
  std::ranges::sort(sorted);
  std::string text;
  for (const auto& [name, count] : sorted)
    text += fmt::format("{}{}:{}", text.empty() ? "" : " ", name, count);
  return text;
}

QueryCounts& QueryCounts::operator+=(const QueryCounts& other) {
  calls += other.calls;
  errors += other.errors;
  rows += other.rows;
  bytes += other.bytes;
  pins += other.pins;
  time += other.time;
  wait += other.wait;
  error_codes += other.error_codes;
  hosts += other.hosts;
  latencies += other.latencies;
  return *this;
}

}  // namespace cistern
