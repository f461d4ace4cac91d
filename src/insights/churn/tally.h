#pragma once

#include <array>
#include <cstdint>
#include <optional>
#include <vector>

#include "insights/churn/durations.h"
#include "insights/churn/report.h"
#include "insights/churn/timeline.h"
#include "insights/churn/tracker.h"
#include "insights/churn/window.h"

namespace cistern::insights {

// Counts the events of one source as they stream by, in memory that does not depend on how many
// there are.
class Tally final : private SessionObserver {
 public:
  Tally(Source source, const Window& window, std::size_t minutes_in_seconds)
      : source_(source), window_(window), timeline_(minutes_in_seconds) {}

  void add(const Event& event);

  // Whether the log has connection lines at all, and whether any is inside the window.
  bool has_connection_lines() const { return has_connection_lines_; }
  bool has_counts() const;
  std::int64_t failed_logins() const { return totals_[Failures]; }
  // The first and last time in the log, inside the window or not.
  std::optional<std::pair<Timestamp, Timestamp>> extent() const { return extent_; }

  // The report, but for its advice and what it says of the files.
  Report finish() &&;

 private:
  struct GroupCounts {
    std::array<std::int64_t, kCounters> counts{};
    std::int64_t short_sessions = 0;
    double session_ms = 0;
  };

  void approached(const Event& event, const Client& client) override;
  void opened(const Event& event, const Client& client) override;
  void retracted(const std::optional<Timestamp>& time, const Client& client) override;
  void closed(const Event& event, const Client& client, double duration_ms,
              bool seen_opening) override;
  void refused(const Event& event, const Client& client, bool was_open) override;
  void restarted(const Event& event) override;

  bool inside(const std::optional<Timestamp>& time) const;
  Slice& slice_at(const std::optional<Timestamp>& time);
  bool count(Counter counter, int amount, const std::optional<Timestamp>& time,
             const Client& client);
  GroupCounts& group(std::size_t trait, const Client& client);
  void note_earlier_session(const Event& event, double duration_ms);
  std::int64_t count_earlier_sessions();

  Counter choose_basis(Report& report) const;
  void fill_series(Counter basis, Report& report);
  void fill_groups(Counter basis, Report& report) const;

  Source source_;
  Window window_;
  SessionTracker tracker_{*this};
  Timeline timeline_;
  Slice before_window_, after_window_, untimed_;
  std::array<std::int64_t, kCounters> totals_{};
  std::array<std::vector<GroupCounts>, kTraitNames.size()> groups_;
  std::array<std::int64_t, static_cast<std::size_t>(Refusal::Other) + 1> refusals_{};
  Durations session_lengths_, setup_times_;
  std::int64_t short_sessions_ = 0;
  std::int64_t server_connections_ = 0;
  bool has_connection_lines_ = false;
  bool logs_openings_ = false;

  std::optional<std::pair<Timestamp, Timestamp>> extent_;
  bool offsets_differ_ = false;
  std::int64_t first_inside_ = INT64_MAX, last_inside_ = 0;

  // When the sessions began that seem older than the log. They were open all along, unseen.
  std::vector<std::int64_t> earlier_starts_;
  std::size_t next_pruning_ = 1024;
};

}  // namespace cistern::insights
