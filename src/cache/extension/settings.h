// The cistern_cache.* settings. docs/reference/cache.md describes them.
#pragma once

namespace cistern::cache {

// For a size: take it from the disk's free space.
inline constexpr int kAutomatic = -1;

struct Settings {
  char* directory = nullptr;
  int size_mb = kAutomatic;
  int temp_size_mb = kAutomatic;
  int list_interval_ms = 300000;
  int refill_pages_per_second = 8192;
  bool verify = false;
  bool follow_writer = false;
  int follow_pages_per_second = 2048;
  int follow_interval_ms = 60000;
};

const Settings& settings();

void define_settings();

}  // namespace cistern::cache
