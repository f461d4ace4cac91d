#include "pooler/config/values.h"

#include <fmt/core.h>

#include <algorithm>
#include <charconv>
#include <cmath>
#include <initializer_list>
#include <optional>
#include <utility>

#include "pooler/config/text.h"

namespace cistern::values {
namespace {

bool starts_with_quote(std::string_view text) {
  return text.starts_with('"') || text.starts_with('\'');
}

std::unexpected<std::string> not_a(std::string_view wanted, std::string_view word) {
  if (word.empty()) return std::unexpected(fmt::format("expected {}, but it is empty", wanted));
  return std::unexpected(fmt::format("expected {}, not \"{}\"", wanted, word));
}

std::optional<long long> whole_number(std::string_view word, int base = 10) {
  if (word.starts_with('+')) word.remove_prefix(1);
  long long number = 0;
  const auto [end, error] = std::from_chars(word.begin(), word.end(), number, base);
  if (error != std::errc() || end != word.end()) return std::nullopt;
  return number;
}

// A number that is not negative, times the scale of the unit after it.
std::optional<double> quantity(std::string_view word,
                               std::initializer_list<std::pair<std::string_view, double>> units) {
  if (word.starts_with('+')) word.remove_prefix(1);
  double number = 0;
  const auto [end, error] = std::from_chars(word.begin(), word.end(), number);
  if (error != std::errc() || !std::isfinite(number) || number < 0) return std::nullopt;
  for (const auto& [unit, scale] : units) {
    if (text::equal_ignoring_case(text::trim({end, word.end()}), unit)) return number * scale;
  }
  return std::nullopt;
}

}  // namespace

std::string_view unquoted(std::string_view text) {
  if (!starts_with_quote(text) || text.find(text[0], 1) != text.size() - 1) return text;
  return text.substr(1, text.size() - 2);
}

std::string_view bare_word(std::string_view text) {
  return text::trim(unquoted(text::trim(text::take_until(text, ";#"))));
}

std::string_view bare_name(std::string_view text) {
  const std::size_t closing = starts_with_quote(text) ? text.find(text[0], 1) : 0;
  for (std::size_t i = closing; i < text.size(); ++i) {
    const bool after_blank = i == 0 || text::kBlanks.contains(text[i - 1]);
    if (after_blank && (text[i] == ';' || text[i] == '#')) text = text.substr(0, i);
  }
  return unquoted(text::trim(text));
}

Parsed<bool> parse_flag(std::string_view text) {
  const std::string word = text::to_lower(bare_word(text));
  if (word == "on" || word == "true" || word == "yes") return true;
  if (word == "off" || word == "false" || word == "no") return false;
  if (const auto number = whole_number(word); number && *number >= 0) return *number != 0;
  return not_a("on, off, 1 or 0", bare_word(text));
}

Parsed<Tristate> parse_tristate(std::string_view text) {
  if (is_auto(text)) return Tristate::Auto;
  const Parsed<bool> flag = parse_flag(text);
  if (!flag) return not_a("auto, on or off", bare_word(text));
  return *flag ? Tristate::On : Tristate::Off;
}

Parsed<int> parse_integer(std::string_view text, int min, int max) {
  const std::string_view word = bare_word(text);
  const auto number = whole_number(word);
  if (number && *number >= min && *number <= max) return static_cast<int>(*number);
  if (!number && max == INT_MAX) return not_a("a whole number", word);
  return not_a(fmt::format("a whole number from {} to {}", min, max), word);
}

Parsed<int> parse_file_mode(std::string_view text) {
  const std::string_view word = bare_word(text);
  // PgBouncer reads a mode with no leading zero as decimal, and shows 0777 as 511. A larger number,
  // such as 770, can only be meant as octal.
  auto mode = whole_number(word);
  if (word.starts_with('0') || mode > 0777) mode = whole_number(word, 8);
  if (!mode || *mode < 0 || *mode > 07777) return not_a("an octal mode such as 0770", word);
  return static_cast<int>(*mode);
}

Parsed<Duration> parse_seconds(std::string_view text) {
  const std::string_view word = bare_word(text);
  const auto seconds =
      quantity(word, {{"", 1}, {"ms", 1e-3}, {"s", 1}, {"min", 60}, {"h", 3600}, {"d", 86400}});
  if (!seconds) return not_a("a number of seconds, 0 or more", word);
  if (*seconds == 0) return Duration::zero();
  // Only a written 0 turns a timeout off, and the longest (68 years) cannot overflow a clock.
  return Duration(std::llround(std::clamp(*seconds, 1e-6, double{INT_MAX}) * 1e6));
}

Parsed<std::size_t> parse_bytes(std::string_view text) {
  const std::string_view word = bare_word(text);
  const auto bytes =
      quantity(word, {{"", 1}, {"B", 1}, {"kB", 1 << 10}, {"MB", 1 << 20}, {"GB", 1 << 30}});
  if (!bytes || *bytes > 1e15) return not_a("a size in bytes, kB, MB or GB", word);
  return static_cast<std::size_t>(std::ceil(*bytes));
}

bool is_auto(std::string_view text) { return text::equal_ignoring_case(bare_word(text), "auto"); }

Parsed<int> parse_pool_size(std::string_view text) {
  return is_auto(text) ? kAutoPoolSize : parse_integer(text);
}

Parsed<std::uint64_t> parse_fingerprint(std::string_view text) {
  constexpr std::size_t kDigits = 16;
  const std::string_view word = bare_word(text);
  std::uint64_t fingerprint = 0;
  if (word.size() != kDigits ||
      std::from_chars(word.begin(), word.end(), fingerprint, 16).ptr != word.end()) {
    return not_a("a fingerprint of 16 hexadecimal digits", word);
  }
  return fingerprint;
}

Parsed<std::vector<std::string>> parse_list(std::string_view text) {
  std::vector<std::string> items;
  const auto add = [&items](std::string_view item) {
    if (item = text::trim(item); !item.empty()) items.emplace_back(item);
  };
  while (!text::is_blank_or_comment(text)) {
    text = text::trim(text);
    if (text.starts_with(',')) {
      text.remove_prefix(1);
    } else if (starts_with_quote(text)) {
      const auto quoted = text::take_quoted(text);
      if (!quoted) return std::unexpected("a quote is not closed");
      for (std::string_view item : text::split(*quoted, ',')) add(item);
    } else {
      add(text::take_until(text, ", \t\r\n\f\v;"));
      if (text.starts_with(';') && text.size() > 1 && !text::kBlanks.contains(text[1])) {
        return std::unexpected("items are separated by commas, not by ;");
      }
    }
  }
  return items;
}

Parsed<std::size_t> parse_choice(std::string_view text, Keywords words) {
  const std::string_view word = bare_word(text);
  for (std::size_t i = 0; i < words.size(); ++i) {
    if (text::equal_ignoring_case(word, words[i])) return i;
  }
  return std::unexpected(not_a(text::one_of(words), word).error() +
                         text::did_you_mean(word, words));
}

}  // namespace cistern::values
