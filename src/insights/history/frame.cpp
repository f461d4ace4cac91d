#include "insights/history/frame.h"

#include <algorithm>
#include <map>
#include <random>
#include <tuple>

namespace cistern::insights {
namespace {

constexpr std::size_t kCulpritsOfAKind = 5;

template <typename Entry, typename Key, typename Add>
void join_equal(std::vector<Entry>& entries, Key key, Add add) {
  std::ranges::sort(entries, {}, key);
  std::size_t kept = 0;
  for (const Entry& entry : entries) {
    if (kept > 0 && key(entries[kept - 1]) == key(entry)) {
      add(entries[kept - 1], entry);
    } else {
      entries[kept++] = entry;
    }
  }
  entries.resize(kept);
}

void join_cells(std::vector<LoadCell>& cells) {
  join_equal(
      cells, [](const LoadCell& cell) { return std::uint64_t{cell.name} << 32 | cell.wait; },
      [](LoadCell& to, const LoadCell& from) { to.count += from.count; });
}

// Each culprit once, as last seen but with the most victims that it had. Of each kind only the
// worst few stay, and those that were seen last.
void join_culprits(std::vector<StoredSession>& culprits) {
  join_equal(
      culprits,
      [](const StoredSession& each) {
        return std::tuple(each.blame, each.pid, each.started, each.handle);
      },
      [](StoredSession& to, const StoredSession& from) {
        const std::int64_t victims = std::max(to.victims, from.victims);
        if (from.seen > to.seen) to = from;
        to.victims = victims;
      });
  if (culprits.empty()) return;
  const std::int64_t last = std::ranges::max(culprits, {}, &StoredSession::seen).seen;
  std::ranges::sort(culprits, std::greater{}, [&](const StoredSession& each) {
    return std::tuple(each.seen == last, each.victims, each.xid_age, each.state_seconds, each.pid);
  });
  std::map<Blame, std::size_t> counts;
  std::erase_if(culprits,
                [&](const StoredSession& each) { return ++counts[each.blame] > kCulpritsOfAKind; });
}

// The smallest count that a kept combination may have, if about `most` are to be kept.
std::int64_t thinning_threshold(std::span<const Combination> combinations, std::size_t most) {
  const auto kept_under = [&](std::int64_t threshold) {
    std::int64_t weight = 0;
    for (const Combination& each : combinations) weight += std::min(each.count, threshold);
    return static_cast<std::size_t>(weight / threshold);
  };
  std::int64_t threshold = 2;
  while (kept_under(threshold) > most) threshold += threshold / 8 + 1;
  return threshold;
}

}  // namespace

void Measure::add(const Measure& other) {
  sum += other.sum;
  highest = std::max(highest, other.highest);
  count += other.count;
}

std::int64_t count_victims(std::span<const StoredSession> blocking) {
  // The list may be cut short, but a blocker's own count is whole.
  std::int64_t listed = 0, most = 0;
  for (const StoredSession& each : blocking) {
    listed += each.blocked_by.empty() ? 0 : 1;
    most = std::max(most, each.victims);
  }
  return std::max(listed, most);
}

void Frame::append(const Frame& other) {
  const auto extend = [](auto& to, const auto& from) {
    to.insert(to.end(), from.begin(), from.end());
  };
  if (other.has_totals()) {
    if (!has_totals()) add_totals(combinations);
    for (std::size_t i = 0; i < totals.size(); ++i) extend(totals[i], other.totals[i]);
  } else if (has_totals()) {
    add_totals(other.combinations);
  }
  extend(combinations, other.combinations);
  thinned |= other.thinned;
  extend(metrics, other.metrics);
  extend(statements, other.statements);
  extend(plans, other.plans);
  extend(culprits, other.culprits);
  if (count_victims(other.blocking) >= count_victims(blocking)) blocking = other.blocking;
}

void Frame::add_totals(std::span<const Combination> whole) {
  for (const Combination& each : whole) {
    for (std::size_t i = 0; i < totals.size(); ++i) {
      totals[i].push_back({each.names[i], each.names[Dimension::Wait], each.count});
    }
  }
}

void Frame::compact() {
  join_equal(
      combinations,
      [](const Combination& each) -> const std::array<NameId, kDimensions>& { return each.names; },
      [](Combination& to, const Combination& from) { to.count += from.count; });
  std::ranges::for_each(totals, join_cells);
  join_equal(
      metrics, [](const auto& entry) { return entry.first; },
      [](auto& to, const auto& from) { to.second.add(from.second); });
  join_equal(
      statements,
      [](const StatementWork& each) { return std::tuple(each.query_id, each.lead, each.length); },
      [](StatementWork& to, const StatementWork& from) { to.work.add(from.work); });
  join_equal(
      plans, [](const PlanTally& each) { return std::pair(each.statement, each.plan); },
      [](PlanTally& to, const PlanTally& from) {
        to.runs += from.runs;
        to.time_ms += from.time_ms;
        to.first_seen = std::min(to.first_seen, from.first_seen);
        to.last_seen = std::max(to.last_seen, from.last_seen);
      });
  join_culprits(culprits);
}

// Systematic sampling in proportion to size. Large counts stay as they are, and as the list is
// sorted by statement, each statement's sum stays within one threshold of the truth.
void Frame::thin(std::size_t most, std::uint64_t seed) {
  if (combinations.size() <= most) return;
  if (!has_totals()) {
    add_totals(combinations);
    std::ranges::for_each(totals, join_cells);
  }
  thinned = true;
  const std::int64_t threshold = thinning_threshold(combinations, most);
  auto carried = static_cast<std::int64_t>(std::mt19937_64(seed)() % threshold);
  for (Combination& each : combinations) {
    if (each.count >= threshold) continue;
    carried += each.count;
    each.count = carried >= threshold ? threshold : 0;
    carried -= each.count;
  }
  std::erase_if(combinations, [](const Combination& each) { return each.count == 0; });
}

}  // namespace cistern::insights
