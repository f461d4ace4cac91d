#include "insights/history/load_sums.h"

#include <algorithm>
#include <cmath>

#include "insights/text/views.h"

namespace cistern::insights {
namespace {

constexpr std::size_t kMostSeries = 9;

using Ranking = std::vector<std::pair<NameId, double>>;

Ranking largest(Ranking ranking, std::size_t most) {
  std::ranges::sort(ranking, {},
                    [](const auto& entry) { return std::pair(-entry.second, entry.first); });
  ranking.resize(std::min(ranking.size(), most));
  return ranking;
}

// What a row is ranked by: its load or, in a comparison, the size of its change.
double weight_of(const LoadRow& row) { return std::abs(row.load - row.load_before.value_or(0)); }

void add_row(LoadRow& sum, const LoadRow& part) {
  sum.load += part.load;
  if (part.load_before) sum.load_before = sum.load_before.value_or(0) + *part.load_before;
  for (const NamedLoad& wait : part.waits) {
    const auto known = std::ranges::find(sum.waits, wait.name, &NamedLoad::name);
    if (known == sum.waits.end()) {
      sum.waits.push_back(wait);
    } else {
      known->load += wait.load;
    }
  }
}

}  // namespace

double LoadSums::SessionSeconds::load(const Measure& samples, const Measure& pooler_samples) const {
  return static_cast<double>(database) / std::max(samples.sum, 1.0) +
         static_cast<double>(pooler) / std::max(pooler_samples.sum, 1.0);
}

LoadSums::LoadSums(const TimeAxis& axis, Dimension stack_by, Selection& selection, NameBook& names)
    : axis_(axis),
      stack_by_(stack_by),
      selection_(selection),
      names_(names),
      pooler_wait_(names.find(kPoolerWait)),
      stacks_(axis.steps()) {}

void LoadSums::add(std::int64_t time, const Frame& frame) {
  const std::size_t step = axis_.index(time);
  if (selection_.is_everything() && frame.has_totals()) {
    for (std::size_t i = 0; i < kPairedDimensions; ++i) {
      for (const LoadCell& cell : frame.totals[i]) add_cell(i, step, cell);
    }
    return;
  }
  estimated_ |= frame.thinned;
  for (const Combination& each : frame.combinations) {
    if (!selection_.admits(each.names)) continue;
    for (std::size_t i = 0; i < kPairedDimensions; ++i) {
      add_cell(i, step, {each.names[i], each.names[Dimension::Wait], each.count});
    }
  }
}

void LoadSums::add_cell(std::size_t dimension, std::size_t step, const LoadCell& cell) {
  cells_[dimension][std::uint64_t{cell.name} << 32 | cell.wait] += cell.count;
  const bool by_wait = stack_by_ == Dimension::Wait;
  if (static_cast<Dimension>(dimension) != (by_wait ? Dimension::Database : stack_by_)) return;
  SessionSeconds& seconds = stacks_[step][by_wait ? cell.wait : cell.name];
  (cell.wait == pooler_wait_ ? seconds.pooler : seconds.database) += cell.count;
}

void LoadSums::finish(const Overview& view) {
  const Measure samples = view.total(view.database_samples());
  const Measure pooler_samples = view.total(view.pooler_samples());
  sampled_ = samples.count > 0;
  const NameId untold = names_.find(kUntold);
  const auto add_to = [](Row& row, NameId wait, double load) {
    row.load += load;
    row.waits[wait] += load;
  };
  for (std::size_t i = 0; i < kPairedDimensions; ++i) {
    const auto dimension = static_cast<Dimension>(i);
    for (const auto& [key, count] : cells_[i]) {
      const NameId name = key >> 32, wait = key;
      if (dimension == Dimension::Sql && name == untold) continue;
      const double load =
          (wait == pooler_wait_ ? SessionSeconds{0, count} : SessionSeconds{count, 0})
              .load(samples, pooler_samples);
      add_to(rows_[i][name], wait, load);
      if (dimension != Dimension::Database) continue;
      add_to(rows_[Dimension::Wait][wait], wait, load);
      load_ += load;
    }
  }
}

std::vector<LoadRow> LoadSums::ranked(const Rows& rows, const Rows* before,
                                      std::size_t most) const {
  const auto load_in = [](const Rows* some, NameId name) {
    return some != nullptr && some->contains(name) ? some->at(name).load : 0;
  };
  Ranking ranking;
  for (const auto& [name, row] : rows) {
    ranking.emplace_back(name, std::abs(row.load - load_in(before, name)));
  }
  if (before != nullptr) {
    for (const auto& [name, row] : *before) {
      if (!rows.contains(name)) ranking.emplace_back(name, row.load);
    }
  }
  std::vector<LoadRow> shown;
  for (const auto& [name, weight] : largest(std::move(ranking), most)) {
    LoadRow& row = shown.emplace_back(LoadRow{names_.text(name), load_in(&rows, name), {}, name});
    if (before != nullptr) row.load_before = load_in(before, name);
    if (!rows.contains(name)) continue;
    const Loads& waits = rows.at(name).waits;
    for (const auto& [wait, part] : largest({waits.begin(), waits.end()}, SIZE_MAX)) {
      row.waits.push_back({names_.text(wait), part});
    }
  }
  return shown;
}

// Tags are stored as the sets that statements carry, and shown one by one.
std::vector<LoadRow> LoadSums::single_tags(const LoadSums* before) const {
  std::map<std::string, LoadRow, std::less<>> tags;
  const Rows* earlier = before != nullptr ? &before->rows_[Dimension::Tag] : nullptr;
  for (const LoadRow& set : ranked(rows_[Dimension::Tag], earlier, SIZE_MAX)) {
    if (set.name == kNoTags) continue;
    for (const std::string_view tag : split(set.name, kTagSeparator)) {
      add_row(tags[std::string(tag)], set);
    }
  }
  std::vector<LoadRow> rows;
  for (auto& [name, row] : tags) {
    row.name = name;
    std::ranges::sort(row.waits, {}, [](const NamedLoad& each) {
      return std::pair(-each.load, std::string_view(each.name));
    });
    rows.push_back(std::move(row));
  }
  std::ranges::sort(rows, {}, [](const LoadRow& each) {
    return std::pair(-weight_of(each), std::string_view(each.name));
  });
  return rows;
}

void LoadSums::fill_tables(std::size_t rows, const LoadSums* before, Overview& view) const {
  if (before != nullptr && !before->sampled_) before = nullptr;
  view.load = load_;
  view.estimated = estimated_;
  if (before != nullptr) view.load_before = before->load_;
  for (std::size_t i = 0; i < kDimensions; ++i) {
    const auto dimension = static_cast<Dimension>(i);
    std::vector<LoadRow>& top = view.top[i];
    if (dimension == Dimension::Tag) {
      top = single_tags(before);
      view.row_counts[i] = top.size();
      top.resize(std::min(top.size(), rows));
    } else {
      top = ranked(rows_[i], before != nullptr ? &before->rows_[i] : nullptr,
                   dimension == Dimension::Wait ? SIZE_MAX : rows);
      view.row_counts[i] = std::max(top.size(), rows_[i].size());
    }
  }
}

void LoadSums::fill_series(Overview& view) const {
  std::vector<Loads> steps(stacks_.size());
  Loads totals;
  for (std::size_t i = 0; i < stacks_.size(); ++i) {
    const Measure samples = view.at(view.database_samples(), i);
    const Measure pooler_samples = view.at(view.pooler_samples(), i);
    for (const auto& [name, seconds] : stacks_[i]) {
      steps[i][name] = seconds.load(samples, pooler_samples);
      totals[name] += static_cast<double>(seconds.database + seconds.pooler);
    }
  }
  absl::flat_hash_map<NameId, std::size_t> positions;
  for (const auto& [name, load] : largest({totals.begin(), totals.end()}, kMostSeries)) {
    positions[name] = view.series.size();
    view.series.push_back({names_.text(name), std::vector<double>(steps.size()), name});
  }
  if (totals.size() > kMostSeries) {
    view.series.push_back({std::nullopt, std::vector<double>(steps.size())});
  }
  for (std::size_t i = 0; i < steps.size(); ++i) {
    for (const auto& [name, load] : steps[i]) {
      const auto position = positions.find(name);
      LoadSeries& series =
          position == positions.end() ? view.series.back() : view.series[position->second];
      series.values[i] += load;
    }
  }
}

}  // namespace cistern::insights
