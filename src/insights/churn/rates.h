#pragma once

#include <cstdint>
#include <functional>
#include <vector>

#include "insights/churn/report.h"

// What follows from a report's time series. Each function requires report.timed().
namespace cistern::insights {

// Fills in the covered time, the rates, the bursts and the busiest stretch.
void fill_rates(Report& report);

// Visits the series in steps of `interval` seconds, a multiple of report.interval. Quiet steps are
// included, except those of a long silence.
void for_each_step(const Report& report, std::int64_t interval,
                   const std::function<void(const Point&)>& visit);

struct ChartColumn {
  double connections = 0;  // a second
  double failed_logins = 0;
  std::int64_t open = 0;
};

struct Chart {
  std::int64_t start = 0;
  std::int64_t step = 1;  // seconds a column
  std::vector<ChartColumn> columns;
};

Chart make_chart(const Report& report, std::int64_t most_columns);

}  // namespace cistern::insights
