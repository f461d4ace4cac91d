#pragma once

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

// Load must match every dimension that has a filter: one of its names, or all of the tags.
struct Filter {
  Dimension dimension = Dimension::Sql;
  std::string name;
  NameId id = 0;  // may stand for the name
};

struct OverviewRequest {
  std::int64_t from = 0;
  std::int64_t to = 0;
  Dimension stack_by = Dimension::Wait;
  std::size_t rows = 25;
  std::vector<Filter> filters;
  bool compare = false;            // with the period before, and rank the rows by their change
  std::optional<std::int64_t> at;  // the moment whose blocking is wanted, in place of the worst
};

// Whole steps, in seconds since the epoch.
struct TimeAxis {
  std::int64_t from = 0;
  std::int64_t to = 0;
  std::int64_t step = 1;

  std::size_t steps() const { return static_cast<std::size_t>((to - from) / step); }
  std::size_t index(std::int64_t time) const { return (time - from) / step; }
  std::int64_t start(std::size_t i) const { return from + static_cast<std::int64_t>(i) * step; }
};

struct NamedLoad {
  std::string name;
  double load = 0;
};

struct LoadRow {
  std::string name;
  double load = 0;
  std::vector<NamedLoad> waits;  // largest first
  NameId id = 0;
  std::optional<double> load_before;
  std::string example;
  std::optional<Work> work;  // only where no filter leaves out some of the statement's senders
};

struct LoadSeries {
  std::optional<std::string> name;  // none for the sum of all the rest
  std::vector<double> values;       // one a step
  NameId id = 0;
};

struct MetricHistory {
  Measure total;
  std::vector<Measure> steps;
};

// A reading counts whole in the total, and in each step that it reaches into.
struct TrafficHistory {
  Traffic total;
  std::vector<Traffic> steps;
  std::vector<double> errors;  // by step, spread evenly over each reading
  bool coarse = false;         // from sums over ten minutes, which are longer than the steps
};

// The one statement that a view is filtered to, whoever sent it.
struct StatementHistory {
  std::string name;
  std::string example;
  Work total;
  std::vector<Work> steps;
  std::optional<TrafficHistory> traffic;
};

struct PlanHistory {
  std::string statement;
  std::string plan;
  PlanTally tally;
};

struct Overview : TimeAxis {
  std::vector<Filter> filters;  // each with its name
  double load = 0;
  std::optional<double> load_before;
  bool estimated = false;  // some of the load comes from thinned frames
  std::vector<LoadSeries> series;
  ByDimension<std::vector<LoadRow>> top;  // with every wait
  ByDimension<std::size_t> row_counts{};  // before they were cut to the request's

  std::optional<StatementHistory> statement;
  double counted_seconds = 0;      // that the statements' work covers
  std::vector<PlanHistory> plans;  // by statement, and then oldest first

  std::vector<Session> blocking;
  std::vector<std::int64_t> worst_moments;  // for each step: when most were blocked, or 0
  std::vector<Session> culprits;

  std::map<std::string, MetricHistory, std::less<>> metrics;  // of the whole server

  // These are empty measures where the metric was not sampled.
  Measure total(std::string_view metric) const;
  Measure at(std::string_view metric, std::size_t index) const;
  // The histories of a labelled metric, by label.
  std::map<std::string, const MetricHistory*> labelled(std::string_view metric) const;
  // The metrics that count the samples from which this view's load comes.
  std::string_view database_samples() const {
    return filters.empty() ? metric::kSamples : metric::kFilterableSamples;
  }
  std::string_view pooler_samples() const {
    return filters.empty() ? metric::kPoolerSamples : metric::kFilterablePoolerSamples;
  }
};

// These may be called from any thread while a Recorder writes. Requires 0 <= from < to.
Result<Overview> read_overview(const std::string& path, const OverviewRequest& request);
// The time of the oldest sample, to within a minute, if there is one.
Result<std::optional<std::int64_t>> read_history_start(const std::string& path);

}  // namespace cistern::insights
