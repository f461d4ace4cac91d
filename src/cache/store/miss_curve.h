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
  void read(const PageRun& run, Access access);
  void write(const PageRun& run, Access access);
  void forget(const PageRun& run);

  Points points() const;
  // The simulated caches stay as full as they are.
  void reset_counts();
  // Only while no other process is running.
  void recover();

 private:
  struct Model {
    // Nobody waits for a set that is busy: a lost sample costs less.
    template <typename Work>
    void if_free(size_t set, Work work);
    // Returns whether it was a miss.
    bool read(size_t set, const PageKey& key, Access access);
    void write(size_t set, const PageKey& key, Access access);
    void forget(size_t set, const PageRun& run);
    void admit(size_t set, const PageKey& key, Access access);

    ByAccess<std::atomic<uint64_t>> misses;
    std::atomic<bool> overflowed;
    std::array<std::atomic<bool>, kMostSets> full;  // Known to have no free slot.
    std::array<std::atomic<bool>, kMostSets> busy;
    std::array<std::array<Slot, kWays>, kMostSets> sets;
  };

  template <typename Visit>
  void for_each_sample(const PageRun& run, Visit visit);

  SharedArray<Model> models_;
  SharedArray<ByAccess<std::atomic<uint64_t>>> reads_;
};

}  // namespace cistern::cache
