// How much of the local disk the cache and the temporary files get when the settings do not say.
#pragma once

#include <algorithm>

#include "cache/store/slot.h"

namespace cistern::cache {

inline constexpr uint64_t kMegabyte = uint64_t{1} << 20;
inline constexpr uint64_t kPagesPerMegabyte = kMegabyte / kPageSize;
static_assert(kPagesPerMegabyte % kWays == 0);

constexpr long long megabytes(uint64_t pages) {
  return static_cast<long long>(pages / kPagesPerMegabyte);
}

// In whole megabytes, what an index in 5% of memory can cover.
constexpr uint64_t most_automatic_pages(uint64_t memory_bytes) {
  const uint64_t pages = memory_bytes / 20 / sizeof(Slot);
  return pages - pages % kPagesPerMegabyte;
}

// 70% of the free space in whole megabytes, if memory allows.
constexpr uint64_t default_cache_pages(uint64_t free_bytes, uint64_t memory_bytes) {
  const uint64_t pages = free_bytes / 10 * 7 / kPageSize;
  return std::min(pages - pages % kPagesPerMegabyte, most_automatic_pages(memory_bytes));
}

// A resize holds both indexes, and they must leave the server three quarters of its memory.
constexpr bool can_hold_both_indexes(uint64_t from, uint64_t to, uint64_t memory_bytes) {
  return (from + to) * sizeof(Slot) <= memory_bytes / 4;
}

// Two thirds of what the cache has left free.
constexpr uint64_t default_temp_bytes(uint64_t free_bytes) { return free_bytes / 3 * 2; }

}  // namespace cistern::cache
