// How much of the local disk the cache and the temporary files get when the settings do not say.
#pragma once

#include <algorithm>

#include "cache/store/slot.h"

namespace cistern::cache {

inline constexpr uint64_t kMegabyte = uint64_t{1} << 20;
inline constexpr uint64_t kPagesPerMegabyte = kMegabyte / kPageSize;
static_assert(kPagesPerMegabyte % kWays == 0);

// 70% of the free space in whole megabytes, but no more than an index in 5% of memory can cover.
constexpr uint64_t default_cache_pages(uint64_t free_bytes, uint64_t memory_bytes) {
  const uint64_t pages =
      std::min(free_bytes / 10 * 7 / kPageSize, memory_bytes / 20 / sizeof(Slot));
  return pages - pages % kPagesPerMegabyte;
}

// Two thirds of what the cache has left free.
constexpr uint64_t default_temp_bytes(uint64_t free_bytes) { return free_bytes / 3 * 2; }

}  // namespace cistern::cache
