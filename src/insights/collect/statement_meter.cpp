#include "insights/collect/statement_meter.h"

#include <fmt/core.h>

namespace cistern::insights {

std::string StatementMeter::query(const Extension& extension) {
  const std::string since =
      extension.has_stats_since ? "date_part('epoch', stats_since)"
      : extension.has_toplevel
          ? fmt::format("(SELECT date_part('epoch', stats_reset) FROM {}.pg_stat_statements_info)",
                        extension.schema)
          : "0";
  return fmt::format(
      "SELECT queryid, userid, dbid, calls, rows, total_exec_time, {} AS since "
      "FROM {}.pg_stat_statements(false) WHERE queryid IS NOT NULL {}",
      since, extension.schema, extension.has_toplevel ? "AND toplevel" : "");
}

void StatementMeter::measure(const Rows& rows, Sample& sample) {
  absl::flat_hash_map<Key, Entry> totals;
  for (int i = 0; i < rows.size(); ++i) {
    Entry& entry =
        totals[Key{rows.integer(i, "queryid"), rows.integer(i, "userid"), rows.integer(i, "dbid")}];
    entry.work.add(
        {0, rows.integer(i, "calls"), rows.integer(i, "rows"), rows.number(i, "total_exec_time")});
    entry.since = rows.number(i, "since");
  }
  if (totals_) {
    for (const auto& [key, entry] : totals) {
      const Entry& before = (*totals_)[key];
      StatementWork work = entry.work;
      work.add({0, -before.work.calls, -before.work.rows, -before.work.time_ms});
      // An entry that is new, or was reset, has done all its work since the last reading.
      if (entry.since != before.since || work.calls < 0 || work.rows < 0 || work.time_ms < 0) {
        work = entry.work;
      }
      work.query_id = std::get<0>(key);
      if (work.calls > 0) sample.statements.push_back(work);
    }
  }
  totals_ = std::move(totals);
}

}  // namespace cistern::insights
