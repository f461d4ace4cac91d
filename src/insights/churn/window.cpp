#include "insights/churn/window.h"

#include <fmt/core.h>

#include <string>

#include "insights/logs/scan.h"
#include "insights/text/escape.h"
#include "insights/text/units.h"

namespace cistern::insights {

Result<TimeBound> TimeBound::parse(std::string_view text, std::int64_t now) {
  if (const auto ago = parse_duration(text)) return TimeBound((now - *ago) * 1000, false);
  if (const auto epoch = parse_integer(text); epoch && text.size() == 10) {
    return TimeBound(*epoch * 1000, false);
  }
  std::string full(text);
  if (full.size() == 10) full += " 00:00";
  if (full.size() == 16 || (full.size() > 16 && full[16] != ':')) full.insert(16, ":00");
  TimestampReader clock(now);
  std::string_view rest = full;
  const auto time = clock.take_calendar(rest);
  if (!time || !rest.empty()) {
    return failure(
        fmt::format("\"{}\" is not a time; write 2026-03-02, \"2026-03-02 10:00\", "
                    "2026-03-02T10:00:00Z, or 2h for two hours ago",
                    printable(text)));
  }
  const bool zoned = full.find_first_not_of("0123456789.", 19) != kNowhere;
  return TimeBound(zoned ? time->ms : time->ms + time->offset * 1000, !zoned);
}

}  // namespace cistern::insights
