// What the server's reads ask of the disks and what that costs, whether or not there is a cache.
#pragma once

#include "cache/store/heat.h"
#include "cache/store/hinted_pages.h"
#include "cache/store/miss_curve.h"

namespace cistern::cache {

// Shared by the processes that are forked after it is made.
class Demand {
 public:
  Demand() : shared_(1) {}
  explicit operator bool() const { return curve_ && heat_ && shared_; }

  MissCurve& curve() { return curve_; }
  Heat& heat() { return heat_; }
  HintedPages& hinted() { return shared_->hinted; }

  // How many random reads in a row have found this file, or one of a few others, in the OS's
  // memory.
  std::atomic<uint16_t>& memory_streak(const Segment& segment) {
    return shared_->memory_streaks[hash(segment) % shared_->memory_streaks.size()];
  }

  // A read that neither shared buffers nor the OS could answer.
  void note_read(const PageRun& run, Access access);
  void note_storage_time(Access access, uint64_t pages, Clock::duration time);
  void note_hit(Access access, uint64_t pages, Clock::duration time);

  uint64_t hits(Access access) const { return shared_->hits[access]; }

  // How long the local disk may take for a request before storage would have done better.
  Clock::duration allowance(uint64_t pages) const;

  // By the hits so far, and by these instead. Unknown until storage has been timed.
  std::optional<Clock::duration> time_saved() const;
  std::optional<Clock::duration> time_saved_by(const ByAccess<uint64_t>& hits) const;

  void reset_counts();

 private:
  struct Shared {
    ByAccess<ReadCost> storage;
    alignas(64) ByAccess<ReadCost> tier;
    ByAccess<std::atomic<uint64_t>> hits;
    ByAccess<std::atomic<int64_t>> hit_time;
    alignas(64) std::array<std::atomic<uint16_t>, 16384> memory_streaks;
    HintedPages hinted;
  };

  MissCurve curve_;
  Heat heat_;
  SharedArray<Shared> shared_;
};

}  // namespace cistern::cache
