#pragma once

#include <array>
#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "insights/history/sample.h"

namespace cistern::insights {

using NameId = std::uint32_t;

// Session-seconds that one user (or host, statement...) spent in one wait.
struct LoadCell {
  NameId name = 0;
  NameId wait = 0;
  std::int64_t count = 0;
};

struct Measure {
  double sum = 0;
  double highest = 0;
  std::int64_t count = 0;

  void add(const Measure& other);
  double mean() const { return count == 0 ? 0 : sum / static_cast<double>(count); }
};

// Everything known of one stretch of time, and one row of the history. Frames add up, so that an
// hour is the sum of its minutes.
//
// Load is kept for each dimension paired with the wait, and not for every combination of user,
// host and statement: combinations rarely repeat, so they would not shrink when rolled up.
struct Frame {
  std::array<std::vector<LoadCell>, kPairedDimensions> load;
  std::vector<std::pair<NameId, Measure>> metrics;
  std::vector<StatementWork> statements;

  void append(const Frame& other);
  // Sorts the entries, and joins those with the same key.
  void compact();

  std::string encode() const;
  // Replaces this frame. Returns false if `bytes` are damaged.
  bool decode(std::string_view bytes);
};

}  // namespace cistern::insights
