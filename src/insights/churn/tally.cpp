#include "insights/churn/tally.h"

#include <algorithm>

#include "insights/churn/rates.h"

namespace cistern::insights {
namespace {

constexpr std::string_view kRefusalNames[] = {"authentication failed",
                                              "no pg_hba.conf rule allows it",
                                              "unknown or barred role",
                                              "unknown or closed database",
                                              "too many connections",
                                              "server not ready",
                                              "other"};

// A log that lacks "connection authorized" has another counter stand in for it.
template <typename Counts>
auto connections_by(Counter basis, const Counts& counts) {
  return basis == Receipts ? counts[Receipts] - std::min(counts[Receipts], counts[Failures])
                           : counts[basis];
}

}  // namespace

void Tally::add(const Event& event) {
  const EventKind kind = event.kind;
  const bool connection_line = kind <= EventKind::Disconnected;
  has_connection_lines_ |= connection_line;
  if (event.time && (connection_line || kind == EventKind::Refused)) {
    const Timestamp time = *event.time;
    if (!extent_) extent_.emplace(time, time);
    offsets_differ_ |= time.offset != extent_->first.offset;
    if (time.ms < extent_->first.ms) extent_->first = time;
    if (time.ms > extent_->second.ms) extent_->second = time;
  }
  if (kind == EventKind::Ready && inside(event.time)) setup_times_.add(event.duration_ms);
  if (kind == EventKind::ServerOpened && inside(event.time)) ++server_connections_;
  tracker_.add(event);
}

bool Tally::has_counts() const {
  return std::ranges::any_of(totals_, [](std::int64_t total) { return total > 0; });
}

void Tally::approached(const Event& event, const Client& client) {
  count(event.kind == EventKind::Received ? Receipts : Authentications, 1, event.time, client);
}

void Tally::opened(const Event& event, const Client& client) {
  logs_openings_ = true;
  count(Connections, 1, event.time, client);
  slice_at(event.time).movement.change(1);
}

void Tally::retracted(const std::optional<Timestamp>& time, const Client& client) {
  count(Connections, -1, time, client);
  slice_at(time).movement.change(-1);
}

void Tally::closed(const Event& event, const Client& client, double duration_ms,
                   bool seen_opening) {
  Slice& slice = slice_at(event.time);
  slice.movement.change(-1);
  if (!seen_opening) note_earlier_session(event, duration_ms);
  if (!count(Disconnections, 1, event.time, client)) return;

  const bool is_short = duration_ms < kShortSessionMs;
  if (is_short) slice.short_session_seconds += static_cast<float>(duration_ms / 1000);
  short_sessions_ += is_short;
  session_lengths_.add(duration_ms);
  for (std::size_t trait = 0; trait < client.size(); ++trait) {
    GroupCounts& counts = group(trait, client);
    counts.short_sessions += is_short;
    counts.session_ms += duration_ms;
  }
}

void Tally::refused(const Event& event, const Client& client, bool was_open) {
  if (count(Failures, 1, event.time, client)) ++refusals_[static_cast<std::size_t>(event.refusal)];
  if (was_open) slice_at(event.time).movement.change(-1);
}

void Tally::restarted(const Event& event) { slice_at(event.time).movement.restart(); }

bool Tally::inside(const std::optional<Timestamp>& time) const {
  if (!time) return !window_.since && !window_.until;
  return !(window_.since && window_.since->is_after(*time)) &&
         (!window_.until || window_.until->is_after(*time));
}

Slice& Tally::slice_at(const std::optional<Timestamp>& time) {
  if (!time) return untimed_;
  if (inside(time)) return timeline_.at(time->second());
  return window_.since && window_.since->is_after(*time) ? before_window_ : after_window_;
}

// Returns whether the event is inside the window.
bool Tally::count(Counter counter, int amount, const std::optional<Timestamp>& time,
                  const Client& client) {
  if (!inside(time)) return false;
  totals_[counter] += amount;
  for (std::size_t trait = 0; trait < client.size(); ++trait) {
    group(trait, client).counts[counter] += amount;
  }
  if (time) {
    timeline_.at(time->second()).counts[counter] += amount;
    first_inside_ = std::min(first_inside_, time->second());
    last_inside_ = std::max(last_inside_, time->second());
  }
  return true;
}

Tally::GroupCounts& Tally::group(std::size_t trait, const Client& client) {
  std::vector<GroupCounts>& groups = groups_[trait];
  if (client[trait] >= groups.size()) groups.resize(client[trait] + 1);
  return groups[client[trait]];
}

void Tally::note_earlier_session(const Event& event, double duration_ms) {
  if (!event.time) return;
  // Without a pid, any session may be one whose opening was seen, so allow for times that are cut
  // to the second and for the login itself.
  const std::int64_t slack = event.session == 0 ? 1000 : 0;
  const std::int64_t start = event.time->ms - static_cast<std::int64_t>(duration_ms) + slack;
  if (start > extent_->first.ms) return;
  earlier_starts_.push_back(start);
  if (earlier_starts_.size() >= next_pruning_) next_pruning_ = 2 * count_earlier_sessions() + 1024;
}

// The log's start can move back when its files arrive out of order.
std::int64_t Tally::count_earlier_sessions() {
  std::erase_if(earlier_starts_, [&](std::int64_t start) { return start > extent_->first.ms; });
  return std::ssize(earlier_starts_);
}

Report Tally::finish() && {
  Report report{.source = source_, .server_connections = server_connections_};
  const Counter basis = choose_basis(report);
  report.totals = {connections_by(basis, totals_), totals_[Disconnections], totals_[Failures]};
  if (first_inside_ <= last_inside_) {
    fill_series(basis, report);
    fill_rates(report);
  }
  if (basis != Connections || totals_[Disconnections] == 0) {
    report.peak_concurrency.reset();
  } else if (!report.timed()) {
    report.peak_concurrency = Peak{untimed_.movement.peak(0)};
  }

  if (const Durations& lengths = session_lengths_; lengths.count() > 0) {
    report.lengths = {lengths.percentile(0.5),
                      lengths.percentile(0.9),
                      lengths.percentile(0.95),
                      lengths.percentile(0.99),
                      lengths.longest(),
                      static_cast<double>(short_sessions_) / static_cast<double>(lengths.count())};
  }
  if (setup_times_.count() > 0) report.median_setup_ms = setup_times_.percentile(0.5);
  fill_groups(basis, report);
  for (std::size_t i = 0; i < refusals_.size(); ++i) {
    if (refusals_[i] > 0) report.refusals.emplace_back(kRefusalNames[i], refusals_[i]);
  }
  std::ranges::sort(report.refusals, {},
                    [](const auto& row) { return std::pair(-row.second, row.first); });
  report.refused_for_room = refusals_[static_cast<std::size_t>(Refusal::TooMany)];
  return report;
}

Counter Tally::choose_basis(Report& report) const {
  if (totals_[Connections] > 0 || logs_openings_) return Connections;
  for (const auto& [counter, name] : {std::pair{Authentications, "authenticated"},
                                      {Receipts, "received"},
                                      {Disconnections, "disconnection"}}) {
    if (connections_by(counter, totals_) == 0) continue;
    report.basis = name;
    return counter;
  }
  return Connections;
}

void Tally::fill_series(Counter basis, Report& report) {
  const Timeline::Contents contents = std::move(timeline_).finish();
  report.interval = contents.interval;
  report.first = first_inside_;
  report.last = last_inside_;
  report.offset = offsets_differ_ || !extent_ ? 0 : extent_->first.offset;
  report.rates[Connections].second = contents.peak_second[basis];
  report.rates[Disconnections].second = contents.peak_second[Disconnections];
  report.rates[Failures].second = contents.peak_second[Failures];

  Peak& peak = report.peak_concurrency.emplace();
  std::int64_t open = before_window_.movement.after(count_earlier_sessions());
  for (const auto& [time, slice, busiest_second] : contents.slices) {
    const auto& counts = slice.counts;
    Point point{.time = time,
                .counts = {connections_by(basis, counts), counts[Disconnections], counts[Failures]},
                .open = static_cast<std::int32_t>(slice.movement.peak(open)),
                .busiest_second = busiest_second,
                .short_session_seconds = slice.short_session_seconds};
    if (contents.interval == 1) point.busiest_second = point.counts[Connections] + counts[Failures];
    open = slice.movement.after(open);
    point.open_after = static_cast<std::int32_t>(open);
    const bool empty = point.counts == decltype(point.counts){} && point.open == point.open_after;
    const bool edge = time == first_inside_ - first_inside_ % contents.interval;
    if (time + contents.interval <= first_inside_ || time > last_inside_ || (empty && !edge)) {
      continue;
    }
    peak.offer(point.open, time);
    report.series.push_back(point);
  }
}

void Tally::fill_groups(Counter basis, Report& report) const {
  for (std::size_t trait = 0; trait < groups_.size(); ++trait) {
    // Each stage of a login names only some traits. Disconnections stand in for those it lacks.
    const auto nameless = groups_[trait].at(NameTable::kUnknown).counts;
    const bool only_at_end =
        nameless[basis] == totals_[basis] && nameless[Disconnections] < totals_[Disconnections];
    const Counter counter = only_at_end && totals_[basis] > 0 ? Disconnections : basis;
    std::vector<Group>& rows = report.groups[trait];
    for (std::uint32_t id = 0; id < groups_[trait].size(); ++id) {
      const auto& [counts, short_sessions, session_ms] = groups_[trait][id];
      const Group row{tracker_.names(static_cast<Trait>(trait)).name(id),
                      connections_by(counter, counts),
                      counts[Disconnections],
                      counts[Failures],
                      short_sessions,
                      session_ms};
      if (row.connections + row.disconnections + row.failed_logins > 0) rows.push_back(row);
    }
    std::ranges::sort(rows, [](const Group& a, const Group& b) {
      return std::tie(b.connections, b.failed_logins, a.name) <
             std::tie(a.connections, a.failed_logins, b.name);
    });
  }
}

}  // namespace cistern::insights
