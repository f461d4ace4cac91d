// Does to a test program what the extension does to the server.
#pragma once

#include <cstdint>

namespace cistern::cache {

// Hooks the program's file calls for the rest of its life. Throws on failure.
[[gnu::visibility("default")]] void attach_cache(const char* directory);

// Once the queued pages have been written.
[[gnu::visibility("default")]] uint64_t cached_pages();

}  // namespace cistern::cache
