#include "insights/churn/tables.h"

#include <fmt/format.h>

#include <algorithm>

#include "insights/churn/tracker.h"
#include "insights/text/escape.h"
#include "insights/text/units.h"

namespace cistern::insights {
namespace {

double share_of(std::int64_t part, std::int64_t whole) {
  return whole == 0 ? 0 : static_cast<double>(part) / static_cast<double>(whole);
}

// "211 at 10:03:07", with the date too if the log covers several.
std::string peak_text(const Report& report, const Peak& peak, bool seconds) {
  if (peak.count == 0) return "0";
  const auto date = [&](std::int64_t time) {
    return clock_text(time, report.offset).substr(0, 10);
  };
  std::string when = clock_text(peak.time, report.offset).substr(0, seconds ? 19 : 16);
  when.erase(0, date(report.first) == date(report.last) ? 11 : 5);
  return fmt::format("{} at {}", count_text(peak.count), when);
}

Table rate_table(const Report& report) {
  static constexpr const char* kNames[] = {"Connections", "Disconnections", "Failed logins"};
  Table table{.title = "Rates", .header = {"", "Total"}};
  if (report.timed()) {
    table.header.insert(table.header.end(),
                        {"A second", "A minute", "Busiest second", "Busiest minute"});
  }
  for (std::size_t i = 0; i < report.rates.size(); ++i) {
    auto& row =
        table.rows.emplace_back(std::vector<std::string>{kNames[i], count_text(report.totals[i])});
    if (!report.timed()) continue;
    const Rate& rate = report.rates[i];
    row.insert(row.end(),
               {number_text(rate.per_second), number_text(rate.per_second * 60),
                peak_text(report, rate.second, true), peak_text(report, rate.minute, false)});
  }
  return table;
}

Table burst_table(const Report& report) {
  Table table{.title = "Bursts",
              .header = {"Start", "Length", "Connections", "Failed", "Peak a second"}};
  for (const Burst& burst : report.bursts) {
    table.rows.push_back({clock_text(burst.start, report.offset),
                          duration_text(static_cast<double>(burst.end - burst.start) * 1000),
                          count_text(burst.connections), count_text(burst.failed_logins),
                          count_text(burst.peak_per_second)});
  }
  const std::string threshold = count_text(report.burst_threshold);
  table.footer = report.bursts.empty()
                     ? fmt::format("None: no second reached {} logins.", threshold)
                     : fmt::format("A burst is {} or more logins a second.", threshold);
  if (report.burst_count > std::ssize(report.bursts)) {
    table.footer += fmt::format(" These are the largest of {}.", count_text(report.burst_count));
  }
  return table;
}

Table length_table(const Report& report) {
  const SessionLengths& lengths = *report.lengths;
  Table table{.title = "Sessions", .header = {"", "Median", "p90", "p95", "p99", "Longest"}};
  table.rows.push_back({"Length", duration_text(lengths.p50), duration_text(lengths.p90),
                        duration_text(lengths.p95), duration_text(lengths.p99),
                        duration_text(lengths.longest)});
  if (const auto& peak = report.peak_concurrency) {
    table.footer = fmt::format(
        "Peak concurrency: {}.",
        report.timed() ? peak_text(report, *peak, report.interval == 1) : count_text(peak->count));
  }
  return table;
}

}  // namespace

std::string period_text(const Report& report) {
  if (!report.timed()) return "The log has no times";
  return fmt::format("{} to {} {} ({})", clock_text(report.first, report.offset),
                     clock_text(report.last, report.offset), zone_text(report.offset),
                     duration_text(static_cast<double>(report.last - report.first + 1) * 1000));
}

std::string input_text(const Report& report) {
  return fmt::format("{}, {} MB, {}, {} skipped ({})", count_text(report.files, "file"),
                     number_text(static_cast<double>(report.bytes) / 1e6),
                     count_text(report.lines, "line"), count_text(report.skipped_lines),
                     fmt::join(report.formats, ", "));
}

std::vector<Table> activity_tables(const Report& report) {
  std::vector<Table> tables{rate_table(report)};
  if (report.timed()) tables.push_back(burst_table(report));
  if (report.lengths) tables.push_back(length_table(report));
  if (!report.refusals.empty()) {
    Table& table =
        tables.emplace_back(Table{.title = "Failed logins", .header = {"Cause", "Count"}});
    for (const auto& [cause, count] : report.refusals) {
      table.rows.push_back({std::string(cause), count_text(count)});
    }
  }
  return tables;
}

std::vector<Table> group_tables(const Report& report, std::size_t top) {
  std::vector<Table> tables;
  for (std::size_t trait = 0; trait < report.groups.size(); ++trait) {
    const std::vector<Group>& groups = report.groups[trait];
    Table table{.title = fmt::format("By {}", kTraitNames[trait]),
                .header = {"", "Connections", "Share", "Failed", "Under 10 s", "Mean length"}};
    for (std::size_t i = 0; i < std::min(top, groups.size()); ++i) {
      const Group& group = groups[i];
      const bool ended = group.disconnections > 0;
      table.rows.push_back(
          {printable(group.name), count_text(group.connections),
           percent_text(share_of(group.connections, report.totals[Connections])),
           count_text(group.failed_logins),
           ended ? percent_text(share_of(group.short_sessions, group.disconnections)) : "-",
           ended ? duration_text(group.session_ms / static_cast<double>(group.disconnections))
                 : "-"});
    }
    if (groups.size() > top) {
      table.footer =
          fmt::format("And {} more.", count_text(static_cast<std::int64_t>(groups.size() - top)));
    }
    tables.push_back(std::move(table));
  }
  return tables;
}

}  // namespace cistern::insights
