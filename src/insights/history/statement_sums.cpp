#include "insights/history/statement_sums.h"

#include <algorithm>
#include <tuple>

namespace cistern::insights {

StatementSums::StatementSums(const TimeAxis& axis, const Selection& selection, NameBook& names)
    : axis_(axis),
      selection_(selection),
      names_(names),
      readings_(names.find(metric::kStatementReadings)),
      samples_(names.find(metric::kSamples)) {
  if (const auto statement = selection.statement()) {
    for (const std::int64_t id : names.query_ids(*statement)) selected_ids_.insert(id);
    selected_steps_.resize(axis.steps());
  }
}

void StatementSums::add(std::int64_t time, const Frame& frame) {
  for (const StatementWork& each : frame.statements) {
    const std::int64_t start = spreads_work() ? time - each.lead : time;
    const std::int64_t length = spreads_work() ? each.length : 1;
    const std::int64_t first = std::max(start, axis_.from);
    const std::int64_t end = std::min(start + length, axis_.to);
    if (first >= end) continue;
    const double each_second = 1 / static_cast<double>(length);
    work_[each.query_id].add(each.work, each_second * static_cast<double>(end - first));
    if (!selected_ids_.contains(each.query_id)) continue;
    for (std::int64_t second = first; second < end; ++second) {
      selected_steps_[axis_.index(second)].add(each.work, each_second);
    }
  }
  const auto has = [&](NameId metric) {
    return std::ranges::count(frame.metrics, metric, &std::pair<NameId, Measure>::first) > 0;
  };
  if (has(readings_)) samples_since_reading_ = 0;
  if (time >= axis_.to) return;
  if (has(samples_)) ++samples_since_reading_;
  for (const PlanTally& each : frame.plans) {
    if (selection_.admits_statement(each.statement)) plans_.plans.push_back(each);
  }
}

// The work of the newest seconds has not been read yet.
double StatementSums::counted_seconds(const Overview& view) const {
  const bool unread = spreads_work() && view.total(metric::kStatementReadings).count > 0;
  return view.total(metric::kSamples).sum -
         (unread ? static_cast<double>(samples_since_reading_) : 0);
}

void StatementSums::fill(Overview& view) {
  view.counted_seconds = counted_seconds(view);
  const bool all_senders = std::ranges::all_of(
      view.filters, [](const Filter& filter) { return filter.dimension == Dimension::Sql; });
  for (LoadRow& row : view.top[Dimension::Sql]) {
    row.example = names_.example(row.id);
    if (!all_senders) continue;
    for (const std::int64_t id : names_.query_ids(row.id)) {
      if (!work_.contains(id)) continue;
      if (!row.work) row.work.emplace();
      row.work->add(work_[id]);
    }
  }
  if (const auto statement = selection_.statement()) {
    view.statement = {std::ranges::find(view.filters, Dimension::Sql, &Filter::dimension)->name,
                      names_.example(*statement),
                      {},
                      std::move(selected_steps_)};
    for (const Work& step : view.statement->steps) view.statement->total.add(step);
  }
  fill_plans(view);
}

void StatementSums::fill_plans(Overview& view) {
  plans_.compact();
  std::ranges::sort(plans_.plans, {}, [](const PlanTally& each) {
    return std::tuple(each.statement, each.first_seen, each.plan);
  });
  for (const PlanTally& each : plans_.plans) {
    view.plans.push_back({names_.text(each.statement), names_.text(each.plan), each});
  }
}

}  // namespace cistern::insights
