#pragma once

#include <array>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "insights/churn/timeline.h"
#include "insights/logs/event.h"

// What `churn` found, ready for any output format. Times are seconds since the epoch.
namespace cistern::insights {

// A session shorter than this was opened for one piece of work.
inline constexpr double kShortSessionMs = 10'000;

// A longer silence is taken for a missing file or a clock that jumped, and not for idleness.
inline constexpr std::int64_t kLongestSilence = 86400;

struct Point {
  std::int64_t time = 0;
  std::array<std::int32_t, 3> counts{};  // by Counter
  std::int32_t open = 0;                 // the most sessions open at once
  std::int32_t open_after = 0;
  std::int32_t busiest_second = 0;
  float short_session_seconds = 0;
};

struct Rate {
  double per_second = 0;
  Peak second;
  Peak minute;
};

struct Burst {
  std::int64_t start = 0;
  std::int64_t end = 0;  // the second after its last
  std::int64_t connections = 0;
  std::int64_t failed_logins = 0;
  std::int64_t peak_per_second = 0;
};

// The 60 seconds with the most connections, or the whole of a shorter log.
struct BusiestStretch {
  std::int64_t start = 0;
  std::int64_t seconds = 0;
  double connections_per_second = 0;
  double short_sessions_open = 0;  // on average, in the stretch where that is highest
};

struct SessionLengths {
  double p50 = 0, p90 = 0, p95 = 0, p99 = 0, longest = 0;  // in milliseconds
  double short_share = 0;
};

struct Group {
  std::string name;
  std::int64_t connections = 0;
  std::int64_t disconnections = 0;
  std::int64_t failed_logins = 0;
  std::int64_t short_sessions = 0;
  double session_ms = 0;  // summed over the disconnections
};

enum class Verdict : std::uint8_t {
  UsePooler,
  ConsiderPooler,
  NoPoolerNeeded,
  AlreadyPooled,
  Unknown
};

struct Advice {
  Verdict verdict = Verdict::Unknown;
  std::string headline;
  std::vector<std::string> reasons;
  std::optional<std::int64_t> pool_size;
  std::string method;
  std::string configuration;
  std::string limits;
};

struct Report {
  Source source = Source::Postgres;
  std::array<std::int64_t, 3> totals{};   // by Counter
  std::string_view basis = "authorized";  // the lines that connections were counted from
  std::int64_t server_connections = 0;    // that a pooler opened

  // Without times in the log, `series` is empty and nothing in this group is known.
  std::vector<Point> series;  // in order, without the empty ones
  int interval = 1;
  std::int64_t first = 0;
  std::int64_t last = 0;
  std::int64_t seconds = 0;  // from first to last, less long silences
  int offset = 0;            // of the clock on which times are shown
  std::array<Rate, 3> rates;
  std::int64_t burst_threshold = 0;
  std::int64_t burst_count = 0;
  std::vector<Burst> bursts;  // the largest, in order of time
  BusiestStretch busiest;

  std::optional<Peak> peak_concurrency;
  std::optional<SessionLengths> lengths;
  std::optional<double> median_setup_ms;
  std::array<std::vector<Group>, 4> groups;  // by Trait, most connections first
  std::vector<std::pair<std::string_view, std::int64_t>> refusals;  // most frequent first
  std::int64_t refused_for_room = 0;
  Advice advice;

  std::int64_t files = 0;
  std::int64_t bytes = 0;
  std::int64_t lines = 0;
  std::int64_t skipped_lines = 0;
  std::vector<std::string_view> formats;
  std::vector<std::string> notes;  // what the reader should know before trusting the figures

  bool timed() const { return !series.empty(); }
};

}  // namespace cistern::insights
