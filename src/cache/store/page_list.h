// The list of cached pages that is kept on storage, from which a lost cache is refilled.
//
// It holds keys alone, and the pages are read from storage like any others. So a list that is old,
// damaged or another cluster's can waste reads, but cannot make a page stale.
#pragma once

#include <vector>

#include "cache/store/heat.h"
#include "cache/store/index.h"

namespace cistern::cache {

// Stored as it is in the list.
struct Extent {
  PageKey first;
  uint32_t pages = 0;  // A bit for each, from the lowest.
  uint32_t level = 0;  // See Heat.

  bool operator==(const Extent&) const = default;
};
static_assert(sizeof(Extent) == 28 && kExtentPages == 32);

// Writes in steps. The old list stays until the new one is whole.
class ListWriter {
 public:
  static Result<ListWriter> create(const std::string& directory);

  // Lists a few thousand pages, and returns whether that was all.
  Result<bool> step(Index& index, const Heat& heat);

 private:
  ListWriter(std::string directory, Fd fd) : directory_(std::move(directory)), fd_(std::move(fd)) {}

  std::string directory_;
  Fd fd_;
  uint64_t next_set_ = 0;
  uint64_t extents_ = 0;
  uint32_t levels_ = 0;
};

// Gives the extents from the highest level down. It passes over the file once for each level, so
// that a list of any length takes little memory.
class ListReader {
 public:
  // An absent list has no extents.
  static Result<ListReader> open(const std::string& directory);

  bool done() const { return levels_ == 0; }
  uint64_t size() const { return extents_; }

  // The next extents, possibly none.
  Result<std::vector<Extent>> next();

 private:
  std::string path_;
  Fd fd_;
  uint64_t extents_ = 0;
  uint32_t levels_ = 0;  // A bit for each level that is still to come.
  uint64_t position_ = 0;
};

}  // namespace cistern::cache
