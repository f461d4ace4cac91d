#include "cache/store/demand.h"

#include <algorithm>

namespace cistern::cache {
namespace {

// For a page from a local disk that has not been timed.
constexpr ByAccess<Clock::duration> kUsualTierCost{
    {std::chrono::microseconds(100), std::chrono::microseconds(10)}};

// A disk that answers within this is never called slow: the scheduler alone can add as much.
constexpr Clock::duration kLeastAllowance = std::chrono::milliseconds(1);
constexpr int64_t kPagesPerAllowance = 16;

}  // namespace

void Demand::note_read(const PageRun& run, Access access) {
  curve_.read(run, access);
  if (access == Access::Random) heat_.note_read(run.first);
}

void Demand::note_storage_time(Access access, uint64_t pages, Clock::duration time) {
  if (pages > 0) shared_->storage[access].add(pages, time);
}

void Demand::note_hit(Access access, uint64_t pages, Clock::duration time) {
  shared_->tier[access].add(pages, time);
  shared_->hits[access].fetch_add(pages, std::memory_order_relaxed);
  shared_->hit_time[access].fetch_add(time.count(), std::memory_order_relaxed);
}

Clock::duration Demand::allowance(uint64_t pages) const {
  const auto storage = shared_->storage[Access::Random].per_page().value_or(kLeastAllowance);
  return std::max(storage, kLeastAllowance) *
         (1 + static_cast<int64_t>(pages) / kPagesPerAllowance);
}

std::optional<Clock::duration> Demand::time_saved() const {
  std::optional<Clock::duration> saved;
  for (const Access access : kAccesses) {
    if (const auto storage = shared_->storage[access].per_page()) {
      const auto avoided = *storage * static_cast<int64_t>(shared_->hits[access]);
      saved = saved.value_or(Clock::duration()) + avoided -
              Clock::duration(shared_->hit_time[access].load());
    }
  }
  return saved;
}

std::optional<Clock::duration> Demand::time_saved_by(const ByAccess<uint64_t>& hits) const {
  std::optional<Clock::duration> saved;
  for (const Access access : kAccesses) {
    if (const auto storage = shared_->storage[access].per_page()) {
      const auto tier = shared_->tier[access].per_page().value_or(kUsualTierCost[access]);
      const auto gain = std::max(*storage - tier, Clock::duration());
      saved = saved.value_or(Clock::duration()) + gain * static_cast<int64_t>(hits[access]);
    }
  }
  return saved;
}

void Demand::reset_counts() {
  curve_.reset_counts();
  for (auto& hits : shared_->hits) hits = 0;
  for (auto& time : shared_->hit_time) time = 0;
}

}  // namespace cistern::cache
