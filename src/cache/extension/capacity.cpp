#include "cache/extension/capacity.h"

#include "cache/extension/settings.h"
#include "cache/store/memory_limit.h"
#include "cache/store/sizing.h"

namespace cistern::cache {

uint64_t wanted_capacity(const Folder& folder, uint64_t present) {
  if (settings().size_mb != kAutomatic) return settings().size_mb * kPagesPerMegabyte;
  // Free space differs from one day to the next, and is no reason to move every page.
  const uint64_t pages = present != 0 ? std::min(present, most_automatic_pages(memory_limit()))
                                      : default_cache_pages(folder.free_bytes(), memory_limit());
  return std::max(pages, kPagesPerMegabyte);
}

Result<void> check_memory_for_resize(uint64_t from, uint64_t to) {
  if (to == 0 || can_hold_both_indexes(from, to, memory_limit())) return {};
  return std::unexpected("the old and the new index would take over a quarter of the memory");
}

}  // namespace cistern::cache
