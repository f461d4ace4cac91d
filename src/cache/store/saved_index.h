// Carries the index across a restart, with the evidence that storage has not changed meanwhile.
#pragma once

#include "cache/store/store.h"

namespace cistern::cache {

// What a file looked like. No program can write a file without changing its ctime.
struct FileStamp {
  uint64_t inode = 0;
  int64_t size = 0;
  int64_t ctime_seconds = 0;
  int64_t ctime_nanoseconds = 0;

  static std::optional<FileStamp> of(const char* path);
  bool operator==(const FileStamp&) const = default;
};

// The cluster as it is now, with no server process at work in it.
struct ClusterState {
  uint64_t control_hash = 0;
  uint64_t boot_hash = 0;
  bool shut_down = false;  // Cleanly.
  std::function<std::optional<FileStamp>(const Segment&)> stamp;
};

uint64_t hash_bytes(std::span<const std::byte> bytes);

// Differs after each reboot.
uint64_t current_boot_hash();

// Call after Store::recover. Pages that a resize has yet to move are left out.
Result<void> save_index(const Folder& folder, Store& store, const ClusterState& cluster);

struct LoadOutcome {
  std::string discarded_because;  // Empty if the saved index was used.
  size_t changed_files = 0;       // Their pages were dropped.
};

// Fills a new store's index with what is provably current. The saved index is removed durably,
// since the server is about to outdate it; if that fails, the cache must not be used.
Result<LoadOutcome> load_index(const Folder& folder, Store& store, const ClusterState& cluster);

}  // namespace cistern::cache
