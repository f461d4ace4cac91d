#pragma once

#include <array>
#include <cstdint>
#include <span>
#include <vector>

#include "insights/history/sample.h"

namespace cistern::insights {

// Session-seconds spent under exactly these names.
struct Combination {
  ByDimension<NameId> names{};
  std::int64_t count = 0;
};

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

// The logged runs of one statement under one plan.
struct PlanTally {
  NameId statement = 0;
  NameId plan = 0;
  std::int64_t runs = 0;
  double time_ms = 0;
  std::int64_t first_seen = 0;
  std::int64_t last_seen = 0;
};

// Everything known of one stretch of time, and one row of the history. Frames add up, so that an
// hour is the sum of its minutes.
//
// Filters need load by combination of names, but on a varied server combinations rarely repeat, and
// would not shrink when rolled up. So a frame with too many keeps a sample of them, and beside it
// the exact totals of each dimension by wait. Format 1 has only those totals.
struct Frame {
  std::vector<Combination> combinations;
  bool thinned = false;
  std::array<std::vector<LoadCell>, kPairedDimensions> totals;  // none if combinations are whole
  std::vector<std::pair<NameId, Measure>> metrics;
  std::vector<StatementWork> statements;
  std::vector<PlanTally> plans;
  std::vector<StoredSession> blocking;  // at the moment when most were blocked
  std::vector<StoredSession> culprits;

  bool has_totals() const { return !totals[0].empty(); }

  void append(const Frame& other);
  // Sorts the entries, and joins those with the same key.
  void compact();
  // Keeps about `most` combinations, whose counts then estimate the whole without bias. Requires a
  // compact frame, and leaves one.
  void thin(std::size_t most, std::uint64_t seed);

 private:
  void add_totals(std::span<const Combination> whole);
};

// How many sessions waited in one moment's blocking.
std::int64_t count_victims(std::span<const StoredSession> blocking);

}  // namespace cistern::insights
