#include "pooler/queries/query_ledger.h"

#include <algorithm>

namespace cistern {

void QueryLedger::set_capacity(std::size_t rows) {
  capacity_ = rows;
  trim();
}

void QueryLedger::add(std::vector<QueryRow> report, Time now) {
  for (QueryRow& row : report) {
    const auto [place, is_new] = entries_.try_emplace({row.database, row.fingerprint});
    Entry& entry = place->second;
    entry.importance += static_cast<double>(row.counts.calls + row.counts.errors) +
                        std::chrono::duration<double, std::milli>(row.counts.time).count();
    if (is_new) {
      entry.row = std::move(row);
      entry.since = now;
    } else {
      entry.row.counts += row.counts;
    }
  }
  trim();
}

// The rest age by as much as has been dropped: they halve each time that the ledger's worth has.
void QueryLedger::trim() {
  if (entries_.size() <= capacity_) return;
  std::vector<Entries::iterator> ranked;
  ranked.reserve(entries_.size());
  for (auto each = entries_.begin(); each != entries_.end(); ++each) ranked.push_back(each);
  const auto first_dropped = ranked.begin() + static_cast<std::ptrdiff_t>(capacity_);
  std::ranges::nth_element(ranked, first_dropped, std::greater(),
                           [](auto each) { return each->second.importance; });
  std::for_each(first_dropped, ranked.end(), [this](auto each) { entries_.erase(each); });
  const double kept = static_cast<double>(capacity_) / static_cast<double>(ranked.size());
  for (auto& [key, entry] : entries_) entry.importance *= kept;
}

}  // namespace cistern
