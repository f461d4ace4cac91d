#pragma once

#include <cstdint>
#include <optional>
#include <string_view>

#include "insights/logs/timestamp.h"
#include "insights/text/result.h"

namespace cistern::insights {

// The value of --since or --until. A time without a zone is on the log's own clock, so that it can
// be copied from a line.
class TimeBound {
 public:
  // Reads "2026-03-02", "2026-03-02 10:00[:00][ CET]", ISO 8601, epoch seconds, or "2h" (ago).
  static Result<TimeBound> parse(std::string_view text, std::int64_t now);

  bool is_after(const Timestamp& time) const {
    return ms_ > (on_log_clock_ ? time.ms + time.offset * 1000 : time.ms);
  }

 private:
  TimeBound(std::int64_t ms, bool on_log_clock) : ms_(ms), on_log_clock_(on_log_clock) {}

  std::int64_t ms_;
  bool on_log_clock_;
};

// From `since`, up to but not including `until`.
struct Window {
  std::optional<TimeBound> since;
  std::optional<TimeBound> until;
};

}  // namespace cistern::insights
