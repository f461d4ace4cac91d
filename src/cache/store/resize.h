// Gives a cache in use another size.
//
// A page's place depends on the size, so pages are copied to a second file, each under the same
// protocol as a fill. Until then they are served from the old one. That is emptied from its end, so
// the disk needs room only for the larger of the two.
#pragma once

#include "cache/store/store.h"

namespace cistern::cache {

// For one process at a time, which must also drain the store's queue. A new one carries on.
class Resize {
 public:
  Resize(const Folder& folder, Store& store);

  bool under_way() const { return store_.index().leaving_capacity() != 0; }
  // From 0 to 1.
  double progress() const;

  // Not while one is under way. On failure the cache is as it was.
  Result<void> begin(uint64_t pages);

  // Moves some pages. Returns false if it must wait for a write or for the disk.
  bool step();

 private:
  bool move_last_pages();
  void read_and_claim(std::span<const Index::Leaver> leavers, std::span<std::optional<Fill>> fills);
  void finish();

  const Folder& folder_;
  Store& store_;
  uint64_t left_;  // The old file is empty from this position on.
  bool reserved_ = false;
};

}  // namespace cistern::cache
