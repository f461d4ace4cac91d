#pragma once

#include <array>
#include <cstdint>
#include <functional>
#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "insights/history/frame.h"
#include "insights/history/sample.h"
#include "insights/text/result.h"

// A stretch of history, summed for the dashboard. Load is in average active sessions, averaged
// over the seconds that were sampled.
namespace cistern::insights {

struct OverviewRequest {
  std::int64_t from = 0;
  std::int64_t to = 0;
  Dimension stack_by = Dimension::Wait;
  std::size_t rows = 25;
};

struct NamedLoad {
  std::string name;
  double load = 0;
};

struct LoadRow {
  std::string name;
  double load = 0;
  std::vector<NamedLoad> waits;  // largest first
  std::string example;
  std::optional<StatementWork> work;
};

struct LoadSeries {
  std::optional<std::string> name;  // none for the sum of all the rest
  std::vector<double> values;       // one a step
};

struct MetricHistory {
  Measure total;
  std::vector<Measure> steps;  // empty for a labelled metric
};

struct Overview {
  std::int64_t from = 0;  // widened to whole steps
  std::int64_t to = 0;
  std::int64_t step = 1;
  double load = 0;
  std::vector<LoadSeries> series;
  std::array<std::vector<LoadRow>, kDimensionNames.size()> top;  // by Dimension; every wait
  std::map<std::string, MetricHistory, std::less<>> metrics;

  std::size_t steps() const { return static_cast<std::size_t>((to - from) / step); }
  // These are empty measures where the metric was not sampled.
  Measure total(std::string_view metric) const;
  Measure at(std::string_view metric, std::size_t index) const;
  // The totals of a labelled metric, by label.
  std::map<std::string, Measure> labelled(std::string_view metric) const;
};

// These may be called from any thread while a Recorder writes. Requires 0 <= from < to.
Result<Overview> read_overview(const std::string& path, const OverviewRequest& request);
// The time of the oldest sample, to within a minute, if there is one.
Result<std::optional<std::int64_t>> read_history_start(const std::string& path);

}  // namespace cistern::insights
