#include "insights/logs/severity.h"

#include <algorithm>
#include <bit>

#ifdef __SSE2__
#include <emmintrin.h>
#endif

#include "insights/logs/scan.h"

namespace cistern::insights {
namespace {

// The label that `text` ends with if it could be a translated severity: capitals, or letters
// outside ASCII. A zone, as in "10:00:00 UTC:  ", is not one.
std::string_view foreign_severity(std::string_view text) {
  if (text.ends_with(' ')) text.remove_suffix(1);  // French
  std::size_t start = text.size();
  while (start > 0 && (is_upper(text[start - 1]) || is_high(text[start - 1]))) --start;
  const std::string_view label = text.substr(start);
  const bool zone = start > 1 && is_digit(text[start - 2]) && text[start - 1] == ' ' &&
                    label.size() <= 4 && (label.ends_with('T') || label == "UTC");
  return zone || (label.size() < 3 && !std::ranges::any_of(label, is_high)) ? "" : label;
}

// The next ":  " from `at` on. Lines are full of other colons, so memchr would stop too often.
std::size_t find_severity_end(std::string_view line, std::size_t at) {
#ifdef __SSE2__
  constexpr std::size_t kWindow = sizeof(__m128i) + 2;
  const auto ends_in_window = [&](std::size_t start) -> unsigned {
    const auto equal = [&](std::size_t offset, char c) {
      const auto* bytes = reinterpret_cast<const __m128i*>(line.data() + start + offset);
      return _mm_cmpeq_epi8(_mm_loadu_si128(bytes), _mm_set1_epi8(c));
    };
    return _mm_movemask_epi8(equal(0, ':') & equal(1, ' ') & equal(2, ' '));
  };
  if (line.size() >= kWindow && at < line.size()) {
    const std::size_t last = line.size() - kWindow;
    for (; at < last; at += sizeof(__m128i)) {
      if (const unsigned found = ends_in_window(at)) return at + std::countr_zero(found);
    }
    // The last window overlaps the one before it.
    const unsigned found = ends_in_window(last) >> (at - last);
    return found != 0 ? at + std::countr_zero(found) : kNowhere;
  }
#endif
  return line.find(":  ", at);
}

}  // namespace

std::optional<StderrLine> split_at_severity(std::string_view line, std::size_t from) {
  for (std::size_t end = find_severity_end(line, from); end != kNowhere;
       end = find_severity_end(line, end + 1)) {
    const std::string_view head = line.substr(0, end);
    std::string_view severity = trailing_severity(head);
    if (severity.empty()) severity = foreign_severity(head);
    if (severity.empty()) continue;
    return StderrLine{head.substr(0, end - severity.size()), severity, line.substr(end + 3)};
  }
  return std::nullopt;
}

std::string_view trailing_severity(std::string_view text) {
  static constexpr std::string_view kSeverities[] = {
      "FATAL", "ERROR", "STATEMENT", "DETAIL",   "WARNING", "CONTEXT", "HINT",
      "QUERY", "DEBUG", "NOTICE",    "LOCATION", "INFO",    "PANIC",   "BACKTRACE"};
  if (text.ends_with("LOG")) return "LOG";
  for (const std::string_view severity : kSeverities) {
    if (text.ends_with(severity)) return severity;
  }
  return {};
}

}  // namespace cistern::insights
