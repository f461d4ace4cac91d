// Loads the pages of a saved list from storage, the most read first.
#pragma once

#include "cache/intercept/file_calls.h"
#include "cache/store/page_list.h"

namespace cistern::cache {

// It takes only free space, so it never displaces a page that the present load has asked for.
class Refill {
 public:
  struct Step {
    uint32_t read = 0;  // In pages. Short gaps between listed pages are read too.
    uint32_t loaded = 0;
  };

  Refill(ListReader list, Store& store, FileCalls& calls)
      : list_(std::move(list)), store_(store), calls_(calls) {}

  bool done() const { return list_.done() && next_ == extents_.size(); }
  // From 0 to 1.
  double progress() const;

  // Goes on until it has read from storage, or for a moment. Fails if the list cannot be read.
  Result<Step> step();

 private:
  uint32_t missing_pages(const Extent& extent);
  Step load(const Extent& extent);

  ListReader list_;
  Store& store_;
  FileCalls& calls_;
  std::vector<Extent> extents_;
  size_t next_ = 0;
  uint64_t finished_ = 0;
};

}  // namespace cistern::cache
