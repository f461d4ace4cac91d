#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

// Numbers, durations and times as people write them.
namespace cistern::insights {

std::string count_text(std::int64_t count);                         // 12,345
std::string count_text(std::int64_t count, std::string_view noun);  // 1 line, 2 lines
std::string number_text(double number);                             // 0.25, 12.5, 1,234
std::string percent_text(double fraction);                          // 97%, <1%
std::string duration_text(double milliseconds);                     // 45 ms, 2.5 s, 3 h 20 min

// Seconds since the epoch on the clock `offset` seconds east of UTC.
std::string clock_text(std::int64_t time, int offset);  // 2026-03-02 10:00:00
std::string iso_time(std::int64_t time, int offset);    // 2026-03-02T10:00:00+01:00
std::string zone_text(int offset);                      // UTC, UTC+01:00

// The seconds in "90s", "15m", "2h", "7d" or "4w".
std::optional<std::int64_t> parse_duration(std::string_view text);

// The whole of `text` as a decimal integer.
std::optional<std::int64_t> parse_integer(std::string_view text);

}  // namespace cistern::insights
