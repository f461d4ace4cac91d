#include "insights/history/overview.h"

#include <absl/container/flat_hash_map.h>

#include <algorithm>

#include "insights/history/load_sums.h"
#include "insights/history/schema.h"
#include "insights/history/session_sums.h"
#include "insights/history/statement_sums.h"
#include "insights/history/traffic_table.h"

namespace cistern::insights {
namespace {

constexpr std::int64_t kMostSteps = 200;

std::int64_t choose_step(std::int64_t span, std::int64_t finest) {
  static constexpr std::int64_t kSteps[] = {1,   2,   5,    10,   15,   30,    60,   120,
                                            300, 600, 1200, 3600, 7200, 21600, 43200};
  const std::int64_t needed = std::max((span + kMostSteps - 1) / kMostSteps, finest);
  const auto* step = std::ranges::lower_bound(kSteps, needed);
  return step != std::end(kSteps) ? *step : (needed + 86399) / 86400 * 86400;
}

// Whether some of [from, to) has lost its single seconds.
bool has_only_minutes(Sqlite& database, std::int64_t from, std::int64_t to) {
  const auto first_second = database.number("SELECT min(time) FROM frames WHERE level = 1");
  return database
      .number("SELECT 1 FROM frames WHERE level = 60 AND time > ? AND time <= ? LIMIT 1", from - 60,
              std::min(to, first_second.value_or(INT64_MAX) - 60))
      .has_value();
}

TimeAxis choose_axis(Sqlite& database, const OverviewRequest& request) {
  const std::int64_t span = request.to - request.from;
  const bool minutes =
      has_only_minutes(database, request.compare ? request.from - span : request.from, request.to);
  const std::int64_t step = choose_step(span, minutes ? 60 : 1);
  return {request.from / step * step, (request.to + step - 1) / step * step, step};
}

// Passes the frames of a request to the sums that make up its view.
class OverviewReader {
 public:
  OverviewReader(Sqlite& database, const OverviewRequest& request)
      : database_(database), request_(request) {}

  Overview read() {
    Overview view{choose_axis(database_, request_), selection_.filters()};
    LoadSums load(view, request_.stack_by, selection_, names_);
    StatementSums statements(view, selection_, names_);
    SessionSums sessions(view, selection_, names_);
    scan(view, [&](std::int64_t time, const Frame& frame) {
      load.add(time, frame);
      statements.add(time, frame);
      sessions.add(time, frame);
    });
    if (statements.spreads_work()) {
      visit_frames(database_, 1, view.to, view.to + StatementWork::kLongestLead + 1, detail(),
                   [&](std::int64_t time, const Frame& frame) { statements.add(time, frame); });
    }
    if (request_.at) show_moment(*request_.at, sessions);

    load.finish(view);
    const auto before = request_.compare ? std::optional(read_period_before(view)) : std::nullopt;
    load.fill_tables(request_.rows, before ? &*before : nullptr, view);
    load.fill_series(view);
    statements.fill(view);
    sessions.fill(view);
    if (const auto statement = selection_.statement(); statement && view.statement) {
      view.statement->traffic = read_traffic(database_, view, names_.completions(*statement));
    }
    return view;
  }

 private:
  LoadDetail detail() const {
    return selection_.is_everything() ? LoadDetail::Totals : LoadDetail::Combinations;
  }

  // Visits the period's frames, and gives `view` their metrics.
  void scan(Overview& view, const std::function<void(std::int64_t, const Frame&)>& visit) {
    absl::flat_hash_map<NameId, MetricHistory> metrics;
    const auto add = [&](std::int64_t time, const Frame& frame) {
      for (const auto& [name, measure] : frame.metrics) {
        MetricHistory& history = metrics[name];
        history.steps.resize(view.steps());
        history.steps[view.index(time)].add(measure);
        history.total.add(measure);
      }
      visit(time, frame);
    };
    // The coarsest level that fits the step, then finer ones for what it does not cover yet.
    std::int64_t from = view.from;
    for (auto level = kLevels.rbegin(); level != kLevels.rend(); ++level) {
      if (view.step % *level != 0) continue;
      const std::int64_t to = std::clamp(rolled_until(database_, *level), from, view.to);
      visit_frames(database_, *level, from, to, detail(), add);
      from = to;
    }
    for (auto& [id, history] : metrics) view.metrics.emplace(names_.text(id), std::move(history));
  }

  LoadSums read_period_before(const Overview& view) {
    Overview before{{2 * view.from - view.to, view.from, view.step}, view.filters};
    LoadSums load(before, Dimension::Wait, selection_, names_);
    scan(before, [&](std::int64_t time, const Frame& frame) { load.add(time, frame); });
    load.finish(before);
    return load;
  }

  void show_moment(std::int64_t time, SessionSums& sessions) {
    const std::int64_t level = has_only_minutes(database_, time, time + 1) ? 60 : 1;
    sessions.show({});
    visit_frames(database_, level, time - time % level, time + 1, LoadDetail::None,
                 [&](std::int64_t, const Frame& frame) { sessions.show(frame); });
  }

  Sqlite& database_;
  const OverviewRequest& request_;
  NameBook names_{database_};
  Selection selection_{request_.filters, names_};
};

}  // namespace

Measure Overview::total(std::string_view metric) const {
  const auto found = metrics.find(metric);
  return found == metrics.end() ? Measure{} : found->second.total;
}

Measure Overview::at(std::string_view metric, std::size_t index) const {
  const auto found = metrics.find(metric);
  return found == metrics.end() ? Measure{} : found->second.steps[index];
}

std::map<std::string, const MetricHistory*> Overview::labelled(std::string_view metric) const {
  const std::string prefix = std::string(metric) + ':';
  std::map<std::string, const MetricHistory*> histories;
  for (const auto& [name, history] : metrics) {
    if (name.starts_with(prefix)) histories[name.substr(prefix.size())] = &history;
  }
  return histories;
}

Result<Overview> read_overview(const std::string& path, const OverviewRequest& request) {
  auto database = Sqlite::open(path, false);
  if (!database) return failure(database.error());
  database->run("BEGIN");
  Overview overview = OverviewReader(*database, request).read();
  if (const auto outcome = database->commit(); !outcome) return failure(outcome.error());
  return overview;
}

Result<std::optional<std::int64_t>> read_history_start(const std::string& path) {
  auto database = Sqlite::open(path, false);
  if (!database) return failure(database.error());
  // The first minute's frame is dated before its first second, which is exact while it lasts.
  const auto second = database->number("SELECT min(time) FROM frames WHERE level = 1");
  const auto minute = database->number("SELECT min(time) FROM frames WHERE level = 60");
  if (const auto outcome = database->commit(); !outcome) return failure(outcome.error());
  return minute && (!second || *minute + 60 <= *second) ? minute : second;
}

}  // namespace cistern::insights
