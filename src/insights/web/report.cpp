#include "insights/web/report.h"

#include <algorithm>

namespace cistern::insights {

Result<ServerReport> read_report(const WatchedServer& server, const OverviewRequest& request,
                                 std::int64_t now) {
  const auto start = read_history_start(server.history_path);
  if (!start) return failure(start.error());
  auto view = read_overview(server.history_path, request);
  if (!view) return failure(view.error());
  const std::int64_t end = std::clamp(now, view->from + 1, view->to);
  auto recent = read_overview(server.history_path, {.from = std::max(view->from, end - 60),
                                                    .to = end,
                                                    .filters = request.filters,
                                                    .at = end - 1});
  if (!recent) return failure(recent.error());
  if (!request.at && !recent->blocking.empty()) view->blocking = recent->blocking;

  ServerReport report{now, *start, server.board->get(), std::move(*view), std::move(*recent)};
  const bool live = report.view.to >= now && report.status.database.up;
  report.findings = find_findings(
      {report.view, report.recent, live ? &report.status.database_facts.cache : nullptr});
  return report;
}

std::vector<bool> find_gaps(const ServerReport& report) {
  const Overview& view = report.view;
  std::vector<bool> gaps(view.steps());
  if (!report.history_start) return gaps;
  // The start is known to the minute only, once its seconds have been dropped.
  const std::int64_t first = *report.history_start + (view.step >= 60 ? 60 : 0);
  std::vector<std::int64_t> missing(view.steps() + 2);
  for (std::size_t i = 0; i < gaps.size(); ++i) {
    const std::int64_t expected =
        std::min(view.start(i + 1), report.now - 2) - std::max(view.start(i), first);
    missing[i + 1] = std::max<std::int64_t>(expected - view.at(metric::kSamples, i).count, 0);
  }
  // A busy machine may skip a second or two, which is no outage. One may lie across an edge.
  for (std::size_t i = 0; i < gaps.size(); ++i) {
    const bool long_enough = missing[i] + missing[i + 1] + missing[i + 2] >= 3;
    gaps[i] = view.at(metric::kOutage, i).count > 0 || missing[i + 1] == view.step ||
              (missing[i + 1] > 0 && long_enough);
  }
  return gaps;
}

}  // namespace cistern::insights
