// What a cache of each size would have served, from a simulation of a small sample.
//
// This is the spatial sampling of SHARDS (Waldspurger and others, FAST 2015) with its correction:
// only misses are scaled up, so it matters little whether the few hottest pages are in the sample.
// The cache is not LRU, so each size runs the cache's own policy in place of a stack of distances.
#pragma once

#include "cache/store/read_cost.h"

namespace cistern::cache {

// Shared by the processes that are forked after it is made.
class MissCurve {
 public:
  // 16, 24, 32, 48 MB and so on, to 16 TB.
  static constexpr size_t kSizes = 41;
  // In the sample of one size.
  static constexpr size_t kMostSets = 128;

  struct Point {
    uint64_t pages = 0;
    ByAccess<uint64_t> hits{};

    uint64_t all_hits() const { return hits[Access::Random] + hits[Access::Scan]; }
  };

  struct Points {
    uint64_t reads = 0;
    std::array<Point, kSizes> all;
    size_t useful = 0;  // The sizes after these are larger than all that was read.
  };

  MissCurve() : models_(kSizes), reads_(1) {}
  explicit operator bool() const { return models_ && reads_; }

  // A read that needs a disk, a write, and a removal.
  void read(const PageKey& key, Access access);
  void write(const PageKey& key, Access access);
  void forget(const PageKey& first, uint32_t count);

  Points points() const;
  // The simulated caches stay as full as they are.
  void reset_counts();
  // Only while no other process is running.
  void recover();

 private:
  struct SampledSet {
    std::atomic<bool> busy;  // Nobody waits for it: a lost sample costs less.
    std::array<Slot, kWays> slots;
  };

  struct Model {
    ByAccess<std::atomic<uint64_t>> misses;
    std::atomic<bool> overflowed;
    std::array<SampledSet, kMostSets> sets;
  };

  template <typename Visit>
  void for_each_sample(const PageKey& key, Visit visit);
  static void admit(Model& model, Set set, const PageKey& key, Access access);

  SharedArray<Model> models_;
  SharedArray<ByAccess<std::atomic<uint64_t>>> reads_;
};

}  // namespace cistern::cache
