#include "insights/text/units.h"

#include <fmt/core.h>

#include <charconv>
#include <cmath>
#include <ctime>

namespace cistern::insights {
namespace {

std::string offset_text(int offset) {
  const int minutes = std::abs(offset) / 60;
  return fmt::format("{}{:02}:{:02}", offset < 0 ? '-' : '+', minutes / 60, minutes % 60);
}

std::string two_units(std::int64_t large, const char* large_unit, std::int64_t small,
                      const char* small_unit) {
  if (small == 0) return fmt::format("{} {}", large, large_unit);
  return fmt::format("{} {} {} {}", large, large_unit, small, small_unit);
}

}  // namespace

std::string count_text(std::int64_t count) {
  std::string text = std::to_string(count);
  const int first_digit = count < 0 ? 1 : 0;
  for (int at = static_cast<int>(text.size()) - 3; at > first_digit; at -= 3) text.insert(at, ",");
  return text;
}

std::string count_text(std::int64_t count, std::string_view noun) {
  return fmt::format("{} {}{}", count_text(count), noun, count == 1 ? "" : "s");
}

std::string number_text(double number) {
  if (number >= 99.95) return count_text(std::llround(number));
  if (number > 0 && number < 0.005) return "<0.01";
  std::string text = fmt::format("{:.{}f}", number, number < 1 ? 2 : 1);
  text.erase(text.find_last_not_of('0') + 1);
  if (text.ends_with('.')) text.pop_back();
  return text;
}

std::string percent_text(double fraction) {
  if (fraction > 0 && fraction < 0.01) return "<1%";
  if (fraction > 0.99 && fraction < 1) return ">99%";
  return fmt::format("{:.0f}%", fraction * 100);
}

std::string duration_text(double milliseconds) {
  if (milliseconds < 1000) return number_text(milliseconds) + " ms";
  if (milliseconds < 60'000) return number_text(milliseconds / 1000) + " s";
  const std::int64_t seconds = std::llround(milliseconds / 1000);
  if (seconds < 3600) return two_units(seconds / 60, "min", seconds % 60, "s");
  if (seconds < 86400) return two_units(seconds / 3600, "h", seconds / 60 % 60, "min");
  return two_units(seconds / 86400, "d", seconds / 3600 % 24, "h");
}

std::string clock_text(std::int64_t time, int offset) {
  const std::time_t shifted = time + offset;
  std::tm parts{};
  gmtime_r(&shifted, &parts);
  return fmt::format("{:04}-{:02}-{:02} {:02}:{:02}:{:02}", parts.tm_year + 1900, parts.tm_mon + 1,
                     parts.tm_mday, parts.tm_hour, parts.tm_min, parts.tm_sec);
}

std::string iso_time(std::int64_t time, int offset) {
  std::string text = clock_text(time, offset);
  text[text.find(' ')] = 'T';
  return text + (offset == 0 ? "Z" : offset_text(offset));
}

std::string zone_text(int offset) { return offset == 0 ? "UTC" : "UTC" + offset_text(offset); }

std::optional<std::int64_t> parse_duration(std::string_view text) {
  if (text.empty()) return std::nullopt;
  const auto number = parse_integer(text.substr(0, text.size() - 1));
  if (!number || *number <= 0 || *number > 1'000'000'000) return std::nullopt;
  switch (text.back()) {
    case 's': return number;
    case 'm': return *number * 60;
    case 'h': return *number * 3600;
    case 'd': return *number * 86400;
    case 'w': return *number * 7 * 86400;
    default: return std::nullopt;
  }
}

std::optional<std::int64_t> parse_integer(std::string_view text) {
  std::int64_t value = 0;
  const auto [end, error] = std::from_chars(text.begin(), text.end(), value);
  if (error != std::errc() || end != text.end()) return std::nullopt;
  return value;
}

}  // namespace cistern::insights
