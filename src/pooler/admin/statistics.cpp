#include "pooler/admin/statistics.h"

#include "pooler/admin/stat_table.h"
#include "pooler/log/log.h"

namespace cistern {
namespace {

// `prefix` goes on the names from the statistic `prefixed_from` on.
std::string stat_columns(std::string_view StatColumns::* name, std::string_view prefix,
                         Stat prefixed_from = Stat::ServerAssignments,
                         std::size_t count = kShownStats) {
  std::string columns;
  for (std::size_t i = 0; i < count; ++i) {
    const bool prefixed = static_cast<Stat>(i) >= prefixed_from;
    columns += fmt::format(" {}{}:n", prefixed ? prefix : "", kStatTable[i].columns.*name);
  }
  return columns;
}

std::vector<Cell> stat_cells(const std::string& database, std::initializer_list<Stats> groups,
                             std::size_t count = kShownStats) {
  std::vector<Cell> cells{database};
  for (const Stats& stats : groups)
    cells.insert(cells.end(), stats.counts.begin(), stats.counts.begin() + count);
  return cells;
}

Stats sum(const std::map<std::string, Stats>& by_database) {
  Stats all;
  for (const auto& entry : by_database) all += entry.second;
  return all;
}

}  // namespace

Statistics::ByDatabase Statistics::totals(const Survey& survey) {
  ByDatabase totals;
  for (const Survey::OfRoute& each : survey.routes)
    totals[each.route->database->name] += each.stats;
  return totals;
}

Stats Statistics::averages(const Stats& in_period) const {
  Stats result;
  for (std::size_t i = 0; i < kShownStats; ++i) {
    const double divisor = kStatTable[i].columns.per
                               ? static_cast<double>(in_period[*kStatTable[i].columns.per])
                               : std::chrono::duration<double>(period_length_).count();
    if (divisor > 0) result.counts[i] = static_cast<double>(in_period.counts[i]) / divisor;
  }
  return result;
}

void Statistics::begin_period() {
  period_start_ = loop_.now();
  surveyor_.take(Survey::kRoutes,
                 [this](const Survey& survey) { at_period_start_ = totals(survey); });
}

void Statistics::tick() {
  const Time now = loop_.now();
  if (now < expiry(period_start_, config_->settings.stats_period)) return;
  period_length_ = elapsed(std::exchange(period_start_, now), now);
  surveyor_.take(Survey::kRoutes, [this](const Survey& survey) { end_period(survey); });
}

void Statistics::end_period(const Survey& survey) {
  ByDatabase before = std::exchange(at_period_start_, totals(survey));
  in_last_period_ = at_period_start_;
  for (auto& [database, stats] : in_last_period_) {
    // A total falls when an idle pool is forgotten.
    for (std::size_t i = 0; i < kShownStats; ++i) {
      stats.counts[i] -= std::min(stats.counts[i], before[database].counts[i]);
    }
  }
  if (!config_->settings.log_stats) return;
  const Stats all = averages(sum(in_last_period_));
  log_info(
      "stats: {} xacts/s, {} queries/s, {} client parses/s, {} server parses/s, {} binds/s, "
      "in {} B/s, out {} B/s, xact {} us, query {} us, wait {} us",
      all[Stat::Transactions], all[Stat::Queries], all[Stat::ClientParses], all[Stat::ServerParses],
      all[Stat::Binds], all[Stat::BytesReceived], all[Stat::BytesSent], all[Stat::TransactionTime],
      all[Stat::QueryTime], all[Stat::WaitTime]);
}

void Statistics::show_stats(const Survey& survey, Buffer& out) {
  static_assert(kStatTable[kShownStats - 1].stat == Stat::ClientLogins);
  const std::size_t count = kShownStats - (config_->settings.stats_login_counts ? 0 : 1);
  Table table(out, "database" + stat_columns(&StatColumns::total, "total_", Stat{}, count) +
                       stat_columns(&StatColumns::average, "avg_", Stat{}, count));
  for (const auto& [database, stats] : totals(survey)) {
    table.row(stat_cells(database, {stats, averages(in_last_period_[database])}, count));
  }
}

void Statistics::show_stats_totals(const Survey& survey, Buffer& out) {
  Table table(out, "database" + stat_columns(&StatColumns::alone, ""));
  for (const auto& [database, stats] : totals(survey)) table.row(stat_cells(database, {stats}));
}

void Statistics::show_stats_averages(const Survey& survey, Buffer& out) {
  Table table(out, "database" + stat_columns(&StatColumns::alone, "avg_", Stat::ClientParses));
  for (const auto& entry : totals(survey)) {
    table.row(stat_cells(entry.first, {averages(in_last_period_[entry.first])}));
  }
}

void Statistics::show_totals(const Survey& survey, Buffer& out) {
  Table table(out, "name value:n");
  for (const auto& [prefix, stats] : {std::pair("total_", sum(totals(survey))),
                                      std::pair("avg_", averages(sum(in_last_period_)))}) {
    for (std::size_t i = 0; i < kShownStats; ++i) {
      table.row({prefix + std::string(kStatTable[i].columns.summed), stats.counts[i]});
    }
  }
}

void Statistics::show_pin_counts(const Survey& survey, Buffer& out) {
  Table table(out, "database reason total_count:n");
  for (const auto& [database, stats] : totals(survey)) {
    if (database == kConsoleDatabase) continue;
    for (std::size_t i = 0; i < kPinNames.size(); ++i)
      table.row({database, kPinNames[i], stats.pins[i]});
  }
}

}  // namespace cistern
