// What a writer tells a standby about its cache: keys, never pages.
//
// A line "VERSION NEXT_SET SET_COUNT", then a line "TABLESPACE DATABASE RELATION FORK BLOCK COUNT"
// for each run of pages.
#pragma once

#include <vector>

#include "cache/store/index.h"

namespace cistern::cache {

struct KeyBatch {
  uint64_t next_set = 0;  // Equal to set_count in the last batch of a pass.
  uint64_t set_count = 0;
  std::vector<PageRun> runs;

  // A few thousand of the cached pages, starting at set `first_set`.
  static KeyBatch collect(Index& index, uint64_t first_set);

  std::string encode() const;
  static Result<KeyBatch> decode(std::string_view text);
};

}  // namespace cistern::cache
