#include "insights/collect/statement_meter.h"

#include <fmt/core.h>

#include <algorithm>

namespace cistern::insights {
namespace {

// What a second may cost on average: rows for the server to send, and for the history to keep.
constexpr std::int64_t kEntriesReadASecond = 300;
constexpr std::int64_t kEntriesKeptASecond = 30;
constexpr std::int64_t kLongestReadingInterval = 10;

// A statement that ran for this long would have been seen, had it run at other times too.
constexpr double kSurelySeenMs = 2000;

}  // namespace

void StatementMeter::use(Source source) {
  if (source == source_) return;
  *this = {};
  source_ = std::move(source);
}

std::string StatementMeter::query() const {
  const std::string since =
      source_.has_stats_since ? "date_part('epoch', stats_since)"
      : source_.has_toplevel
          ? fmt::format("(SELECT date_part('epoch', stats_reset) FROM {}.pg_stat_statements_info)",
                        source_.schema)
          : "0";
  return fmt::format(
      "SELECT queryid, userid, dbid, calls, rows, (total_exec_time * 1000)::bigint AS time, "
      "shared_blks_hit, shared_blks_read, shared_blks_dirtied, temp_blks_written, "
      "({} * 1000)::bigint AS since FROM {}.pg_stat_statements(false) WHERE queryid IS NOT NULL {}",
      since, source_.schema, source_.has_toplevel ? "AND toplevel" : "");
}

void StatementMeter::measure(const Ask& ask, Sample& sample) {
  if (source_.schema.empty()) return;
  for (const ActiveSessions& each : sample.sessions) {
    sightings_.try_emplace(each.query_id, sample.time, 0).first->second.second = sample.time;
  }
  if (--ticks_to_read_ > 0) return;
  const auto results = ask(query());
  if (!results) {
    use({});  // each try puts an error in the server's log, so the next waits for use()
    problem_ = results.error();
    return;
  }
  const Rows& rows = results->front();
  Totals totals;
  for (int i = 0; i < rows.size(); ++i) {
    const auto number = [&](const char* column) { return rows.number(i, column); };
    Entry& entry =
        totals[Key{rows.integer(i, "queryid"), rows.integer(i, "userid"), rows.integer(i, "dbid")}];
    entry.work.add({number("calls"), number("rows"), number("time") / 1000,
                    number("shared_blks_hit"), number("shared_blks_read"),
                    number("shared_blks_dirtied"), number("temp_blks_written")});
    entry.since = number("since");
  }
  if (totals_) add_news(totals, sample);
  ticks_to_read_ = std::min(kLongestReadingInterval,
                            1 + std::max(rows.size() / kEntriesReadASecond,
                                         std::ssize(sample.statements) / kEntriesKeptASecond));
  totals_ = std::move(totals);
  last_read_ = sample.time;
  sightings_.clear();
}

void StatementMeter::add_news(const Totals& totals, Sample& sample) {
  const std::int64_t interval =
      std::clamp<std::int64_t>(sample.time - last_read_, 1, StatementWork::kLongestLead);
  sample.measure(metric::kStatementReadings, 1);
  for (const auto& [key, entry] : totals) {
    const Entry& before = (*totals_)[key];
    StatementWork news{std::get<0>(key), entry.work, interval, interval};
    news.work.add(before.work, -1);
    // An entry that is new, or was reset, has done all its work since the last reading.
    if (entry.since != before.since ||
        std::ranges::any_of(Work::kFields, [&](auto field) { return news.work.*field < 0; })) {
      news.work = entry.work;
    }
    if (news.work.calls <= 0) continue;
    const auto seen = sightings_.find(news.query_id);
    if (seen != sightings_.end() && news.work.time_ms >= kSurelySeenMs) {
      const auto [first, last] = seen->second;
      if (first > last_read_ + 1)
        news.lead = std::clamp<std::int64_t>(sample.time - first, 1, interval);
      news.length = std::clamp<std::int64_t>(last + 1 - (sample.time - news.lead), 1, news.lead);
    }
    sample.statements.push_back(news);
  }
}

}  // namespace cistern::insights
