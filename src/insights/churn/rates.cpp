#include "insights/churn/rates.h"

#include <algorithm>

namespace cistern::insights {
namespace {

constexpr std::size_t kBurstsShown = 10;
constexpr std::int64_t kLongestLullInBurst = 5;

std::int64_t covered_seconds(const Report& report) {
  std::int64_t seconds = report.last - report.first + 1;
  for (std::size_t i = 1; i < report.series.size(); ++i) {
    const std::int64_t silence =
        report.series[i].time - report.series[i - 1].time - report.interval;
    if (silence > kLongestSilence) seconds -= silence;
  }
  return seconds;
}

// The median number of logins in a second, quiet seconds included.
std::int64_t usual_logins(const Report& report) {
  std::vector<std::int32_t> logins;
  logins.reserve(report.series.size());
  for (const Point& point : report.series) {
    logins.push_back((point.counts[Connections] + point.counts[Failures]) / report.interval);
  }
  const std::int64_t steps = std::max(report.seconds / report.interval, std::ssize(logins));
  const std::int64_t rank = (steps - 1) / 2 - (steps - std::ssize(logins));
  if (rank < 0) return 0;
  std::ranges::nth_element(logins, logins.begin() + rank);
  return logins[rank];
}

void find_bursts(Report& report) {
  const std::int64_t usual = usual_logins(report);
  report.burst_threshold = std::max(3 * usual, usual + 10);
  std::vector<Burst>& bursts = report.bursts;
  Burst lull;  // what came since the last busy second, in case the burst resumes
  for (const Point& point : report.series) {
    lull.connections += point.counts[Connections];
    lull.failed_logins += point.counts[Failures];
    if (point.busiest_second < report.burst_threshold) continue;
    if (bursts.empty() || point.time - bursts.back().end > kLongestLullInBurst) {
      bursts.push_back({.start = point.time});
      lull = {.connections = point.counts[Connections], .failed_logins = point.counts[Failures]};
    }
    Burst& burst = bursts.back();
    burst.end = point.time + report.interval;
    burst.connections += lull.connections;
    burst.failed_logins += lull.failed_logins;
    burst.peak_per_second = std::max<std::int64_t>(burst.peak_per_second, point.busiest_second);
    lull = {};
  }
  report.burst_count = std::ssize(bursts);
  std::ranges::sort(bursts, {}, [](const Burst& burst) {
    return std::pair(-(burst.connections + burst.failed_logins), burst.start);
  });
  bursts.resize(std::min(bursts.size(), kBurstsShown));
  std::ranges::sort(bursts, {}, &Burst::start);
}

void find_busiest_stretch(Report& report) {
  BusiestStretch& busiest = report.busiest;
  busiest = {.start = report.first, .seconds = std::min<std::int64_t>(report.seconds, 60)};
  const auto seconds = static_cast<double>(busiest.seconds);
  double connections = 0, session_seconds = 0;
  auto oldest = report.series.begin();
  for (const Point& point : report.series) {
    connections += point.counts[Connections];
    session_seconds += point.short_session_seconds;
    for (; oldest->time <= point.time - 60; ++oldest) {
      connections -= oldest->counts[Connections];
      session_seconds -= oldest->short_session_seconds;
    }
    if (connections / seconds > busiest.connections_per_second) {
      busiest.connections_per_second = connections / seconds;
      busiest.start = oldest->time;
    }
    busiest.short_sessions_open = std::max(busiest.short_sessions_open, session_seconds / seconds);
  }
}

}  // namespace

void fill_rates(Report& report) {
  report.seconds = covered_seconds(report);
  for (std::size_t i = 0; i < report.rates.size(); ++i) {
    report.rates[i].per_second =
        static_cast<double>(report.totals[i]) / static_cast<double>(report.seconds);
  }
  for_each_step(report, 60, [&](const Point& minute) {
    for (std::size_t i = 0; i < report.rates.size(); ++i) {
      report.rates[i].minute.offer(minute.counts[i], minute.time);
    }
  });
  find_bursts(report);
  find_busiest_stretch(report);
}

void for_each_step(const Report& report, std::int64_t interval,
                   const std::function<void(const Point&)>& visit) {
  const auto step_of = [&](const Point& point) { return point.time - point.time % interval; };
  Point step{.time = step_of(report.series.front())};
  for (const Point& point : report.series) {
    while (step.time < step_of(point)) {
      visit(step);
      const bool silence = step_of(point) - step.time - interval > kLongestSilence;
      step = {.time = silence ? step_of(point) : step.time + interval,
              .open = step.open_after,
              .open_after = step.open_after};
    }
    for (std::size_t i = 0; i < step.counts.size(); ++i) step.counts[i] += point.counts[i];
    step.open = std::max(step.open, point.open);
    step.open_after = point.open_after;
  }
  visit(step);
}

Chart make_chart(const Report& report, std::int64_t most_columns) {
  static constexpr std::int64_t kSteps[] = {1,    2,    3,    5,    10,    15,    20,
                                            30,   60,   120,  180,  300,   600,   900,
                                            1200, 1800, 3600, 7200, 10800, 21600, 43200};
  const std::int64_t needed = std::max<std::int64_t>(
      (report.last - report.first) / (most_columns - 1) + 1, report.interval);
  const auto* round = std::ranges::lower_bound(kSteps, needed);
  Chart chart{.step = round != std::end(kSteps) ? *round : (needed + 86399) / 86400 * 86400};
  chart.start = report.first - report.first % chart.step;
  chart.columns.resize((report.last - chart.start) / chart.step + 1);
  for_each_step(report, chart.step, [&](const Point& point) {
    // The first and last columns may be covered only in part.
    const auto seconds = static_cast<double>(std::min(point.time + chart.step, report.last + 1) -
                                             std::max(point.time, report.first));
    chart.columns[(point.time - chart.start) / chart.step] = {
        point.counts[Connections] / seconds, point.counts[Failures] / seconds, point.open};
  });
  return chart;
}

}  // namespace cistern::insights
