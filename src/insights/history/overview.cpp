#include "insights/history/overview.h"

#include <absl/container/flat_hash_map.h>

#include <algorithm>

#include "insights/history/schema.h"

namespace cistern::insights {
namespace {

constexpr std::int64_t kMostSteps = 200;
constexpr std::size_t kMostSeries = 9;

std::int64_t choose_step(std::int64_t span, std::int64_t finest) {
  static constexpr std::int64_t kSteps[] = {1,   2,   5,    10,   15,   30,   60,    120,
                                            300, 600, 1200, 1800, 3600, 7200, 21600, 43200};
  const std::int64_t needed = std::max((span + kMostSteps - 1) / kMostSteps, finest);
  const auto* step = std::ranges::lower_bound(kSteps, needed);
  return step != std::end(kSteps) ? *step : (needed + 86399) / 86400 * 86400;
}

using Loads = absl::flat_hash_map<NameId, double>;

std::vector<std::pair<NameId, double>> largest(const Loads& loads, std::size_t most) {
  std::vector<std::pair<NameId, double>> sorted(loads.begin(), loads.end());
  std::ranges::sort(sorted, {},
                    [](const auto& entry) { return std::pair(-entry.second, entry.first); });
  sorted.resize(std::min(sorted.size(), most));
  return sorted;
}

// Sums the frames of a request by number, and looks up names only for what is shown.
class OverviewBuilder {
 public:
  OverviewBuilder(Sqlite& database, const OverviewRequest& request)
      : database_(database), request_(request) {}

  Overview build() {
    // Where single seconds have been dropped, the finest step is a minute.
    const auto first_second = database_.number("SELECT min(time) FROM frames WHERE level = 1");
    const bool only_minutes =
        database_
            .number("SELECT 1 FROM frames WHERE level = 60 AND time > ? AND time <= ? LIMIT 1",
                    request_.from - 60,
                    std::min(request_.to, first_second.value_or(INT64_MAX) - 60))
            .has_value();
    const std::int64_t step = view_.step =
        choose_step(request_.to - request_.from, only_minutes ? 60 : 1);
    view_.from = request_.from / step * step;
    view_.to = (request_.to + step - 1) / step * step;
    stacks_.resize(view_.steps());
    pooler_wait_ = database_.number("SELECT id FROM names WHERE text = ?", kPoolerWait).value_or(0);

    // The coarsest level that fits the step, then finer ones for what it does not cover yet.
    std::int64_t from = view_.from;
    for (auto level = kLevels.rbegin(); level != kLevels.rend(); ++level) {
      if (step % *level != 0) continue;
      const std::int64_t to = std::clamp(rolled_until(database_, *level), from, view_.to);
      visit_frames(database_, *level, from, to,
                   [this](std::int64_t time, const Frame& frame) { add(time, frame); });
      from = to;
    }
    name_metrics();
    fill_tables();
    fill_series();
    return std::move(view_);
  }

 private:
  // The database and the pooler are sampled apart, and either may have been away.
  struct SessionSeconds {
    std::int64_t database = 0;
    std::int64_t pooler = 0;

    double load(const Measure& samples, const Measure& pooler_samples) const {
      return static_cast<double>(database) / std::max(samples.sum, 1.0) +
             static_cast<double>(pooler) / std::max(pooler_samples.sum, 1.0);
    }
  };

  void add(std::int64_t time, const Frame& frame) {
    const auto index = static_cast<std::size_t>((time - view_.from) / view_.step);
    for (std::size_t i = 0; i < kPairedDimensions; ++i) {
      for (const LoadCell& cell : frame.load[i]) {
        cells_[i][std::pair(cell.name, cell.wait)] += cell.count;
      }
    }
    const bool by_wait = request_.stack_by == Dimension::Wait;
    const Dimension stored = by_wait ? Dimension::Database : request_.stack_by;
    for (const LoadCell& cell : frame.load[static_cast<std::size_t>(stored)]) {
      SessionSeconds& seconds = stacks_[index][by_wait ? cell.wait : cell.name];
      (cell.wait == pooler_wait_ ? seconds.pooler : seconds.database) += cell.count;
    }
    for (const auto& [name, measure] : frame.metrics) {
      MetricHistory& history = metrics_[name];
      history.steps.resize(stacks_.size());
      history.steps[index].add(measure);
      history.total.add(measure);
    }
    for (const StatementWork& work : frame.statements) statements_[work.query_id].add(work);
  }

  const std::string& name_of(NameId id) {
    const auto [entry, added] = names_.try_emplace(id);
    if (added) {
      auto rows = database_.query("SELECT text FROM names WHERE id = ?", id);
      entry->second = rows.next() ? rows.bytes(0) : "(forgotten)";
    }
    return entry->second;
  }

  void name_metrics() {
    for (auto& [id, history] : metrics_) {
      if (name_of(id).contains(':')) history.steps.clear();
      view_.metrics.emplace(name_of(id), std::move(history));
    }
  }

  void fill_tables() {
    const Measure samples = view_.total(metric::kSamples);
    const Measure pooler_samples = view_.total(metric::kPoolerSamples);
    Loads& wait_totals = totals_[static_cast<std::size_t>(Dimension::Wait)];
    for (std::size_t i = 0; i < kPairedDimensions; ++i) {
      absl::flat_hash_map<NameId, Loads> waits;
      for (const auto& [key, count] : cells_[i]) {
        const auto [name, wait] = key;
        const double load =
            (wait == pooler_wait_ ? SessionSeconds{0, count} : SessionSeconds{count, 0})
                .load(samples, pooler_samples);
        totals_[i][name] += load;
        waits[name][wait] = load;
        if (static_cast<Dimension>(i) == Dimension::Database) wait_totals[wait] += load;
      }
      for (const auto& [name, load] : largest(totals_[i], request_.rows)) {
        // A client that waits in the pooler has sent the database no statement yet.
        if (static_cast<Dimension>(i) == Dimension::Sql && waits[name].contains(pooler_wait_)) {
          continue;
        }
        LoadRow& row = view_.top[i].emplace_back(LoadRow{name_of(name), load});
        for (const auto& [wait, part] : largest(waits[name], SIZE_MAX)) {
          row.waits.push_back({name_of(wait), part});
        }
        if (static_cast<Dimension>(i) == Dimension::Sql) describe_statement(name, row);
      }
    }
    for (const auto& [wait, load] : largest(wait_totals, SIZE_MAX)) {
      view_.top.back().push_back({name_of(wait), load, {{name_of(wait), load}}});
      view_.load += load;
    }
  }

  void describe_statement(NameId name, LoadRow& row) {
    if (auto rows = database_.query("SELECT example FROM names WHERE id = ?", name); rows.next()) {
      row.example = rows.bytes(0);
    }
    for (auto rows = database_.query("SELECT query_id FROM query_ids WHERE name = ?", name);
         rows.next();) {
      const auto work = statements_.find(rows.integer(0));
      if (work == statements_.end()) continue;
      if (!row.work) row.work.emplace();
      row.work->add(work->second);
    }
  }

  void fill_series() {
    const Loads& totals = totals_[static_cast<std::size_t>(request_.stack_by)];
    absl::flat_hash_map<NameId, std::size_t> positions;
    for (const auto& [name, load] : largest(totals, kMostSeries)) {
      positions[name] = view_.series.size();
      view_.series.push_back({name_of(name), std::vector<double>(stacks_.size())});
    }
    if (totals.size() > kMostSeries) {
      view_.series.push_back({std::nullopt, std::vector<double>(stacks_.size())});
    }
    for (std::size_t index = 0; index < stacks_.size(); ++index) {
      const Measure samples = view_.at(metric::kSamples, index);
      const Measure pooler_samples = view_.at(metric::kPoolerSamples, index);
      for (const auto& [name, seconds] : stacks_[index]) {
        const auto position = positions.find(name);
        LoadSeries& series =
            position == positions.end() ? view_.series.back() : view_.series[position->second];
        series.values[index] += seconds.load(samples, pooler_samples);
      }
    }
  }

  Sqlite& database_;
  const OverviewRequest& request_;
  Overview view_;
  NameId pooler_wait_ = 0;
  std::array<absl::flat_hash_map<std::pair<NameId, NameId>, std::int64_t>, kPairedDimensions>
      cells_;
  std::array<Loads, kDimensionNames.size()> totals_;
  std::vector<absl::flat_hash_map<NameId, SessionSeconds>> stacks_;  // one a step
  absl::flat_hash_map<NameId, MetricHistory> metrics_;
  absl::flat_hash_map<std::int64_t, StatementWork> statements_;
  std::map<NameId, std::string> names_;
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

std::map<std::string, Measure> Overview::labelled(std::string_view metric) const {
  const std::string prefix = std::string(metric) + ':';
  std::map<std::string, Measure> totals;
  for (const auto& [name, history] : metrics) {
    if (name.starts_with(prefix)) totals[name.substr(prefix.size())] = history.total;
  }
  return totals;
}

Result<Overview> read_overview(const std::string& path, const OverviewRequest& request) {
  auto database = Sqlite::open(path, false);
  if (!database) return failure(database.error());
  database->run("BEGIN");
  Overview overview = OverviewBuilder(*database, request).build();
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
