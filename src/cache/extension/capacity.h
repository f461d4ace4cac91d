// How many pages the cache should hold, from the setting, the disk and the memory.
#pragma once

#include "cache/store/folder.h"

namespace cistern::cache {

// `present` is the capacity of the existing cache, or 0.
uint64_t wanted_capacity(const Folder& folder, uint64_t present);

// Fails if the indexes of both sizes would crowd the server's memory.
Result<void> check_memory_for_resize(uint64_t from, uint64_t to);

}  // namespace cistern::cache
