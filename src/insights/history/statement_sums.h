#pragma once

#include <absl/container/flat_hash_map.h>
#include <absl/container/flat_hash_set.h>

#include <vector>

#include "insights/history/name_book.h"
#include "insights/history/overview.h"
#include "insights/history/selection.h"

namespace cistern::insights {

// Sums the work and the plans of statements over a period.
class StatementSums {
 public:
  // The references must outlive the sums.
  StatementSums(const TimeAxis& axis, const Selection& selection, NameBook& names);

  // Whether the period is short enough to place work within a reading. If so, add() should also
  // get the frames of the seconds that follow it, whose readings reach back.
  bool spreads_work() const { return axis_.step < 60; }

  void add(std::int64_t time, const Frame& frame);
  // Requires the view's metrics and tables.
  void fill(Overview& view);

 private:
  void fill_plans(Overview& view);
  double counted_seconds(const Overview& view) const;

  TimeAxis axis_;
  const Selection& selection_;
  NameBook& names_;
  absl::flat_hash_map<std::int64_t, Work> work_;  // by query id
  absl::flat_hash_set<std::int64_t> selected_ids_;
  std::vector<Work> selected_steps_;
  Frame plans_;
  NameId readings_, samples_;
  std::int64_t samples_since_reading_ = 0;
};

}  // namespace cistern::insights
