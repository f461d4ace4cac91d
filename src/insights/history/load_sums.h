#pragma once

#include <absl/container/flat_hash_map.h>

#include <vector>

#include "insights/history/name_book.h"
#include "insights/history/overview.h"
#include "insights/history/selection.h"

namespace cistern::insights {

// Sums the load of a period's frames by number, and looks up names only for what is shown.
class LoadSums {
 public:
  // The references must outlive the sums.
  LoadSums(const TimeAxis& axis, Dimension stack_by, Selection& selection, NameBook& names);

  void add(std::int64_t time, const Frame& frame);
  // Turns the sums into averages. `view` has the period's metrics and filters.
  void finish(const Overview& view);

  // These follow finish(). `before` is the period to compare with, or null.
  void fill_tables(std::size_t rows, const LoadSums* before, Overview& view) const;
  void fill_series(Overview& view) const;

 private:
  using Loads = absl::flat_hash_map<NameId, double>;
  // The database and the pooler are sampled apart, and either may have been away.
  struct SessionSeconds {
    std::int64_t database = 0;
    std::int64_t pooler = 0;

    double load(const Measure& samples, const Measure& pooler_samples) const;
  };
  struct Row {
    double load = 0;
    Loads waits;
  };
  using Rows = absl::flat_hash_map<NameId, Row>;

  void add_cell(std::size_t dimension, std::size_t step, const LoadCell& cell);
  std::vector<LoadRow> ranked(const Rows& rows, const Rows* before, std::size_t most) const;
  std::vector<LoadRow> single_tags(const LoadSums* before) const;

  TimeAxis axis_;
  Dimension stack_by_;
  Selection& selection_;
  NameBook& names_;
  NameId pooler_wait_;
  bool estimated_ = false;
  std::array<absl::flat_hash_map<std::uint64_t, std::int64_t>, kPairedDimensions> cells_;
  std::vector<absl::flat_hash_map<NameId, SessionSeconds>> stacks_;  // one a step
  ByDimension<Rows> rows_;
  double load_ = 0;
  bool sampled_ = false;
};

}  // namespace cistern::insights
