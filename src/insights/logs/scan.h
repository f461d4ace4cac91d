#pragma once

#include <absl/strings/numbers.h>

#include <cstddef>
#include <cstdint>
#include <cstring>
#include <string_view>

#include "insights/text/views.h"

// Steps for reading a line from the left. Each `take` removes what it returns from `text`.
namespace cistern::insights {

inline constexpr std::size_t kNowhere = std::string_view::npos;

// A lambda, so that take_while() inlines it.
inline constexpr auto is_digit = [](char c) { return c >= '0' && c <= '9'; };
constexpr bool is_upper(char c) { return c >= 'A' && c <= 'Z'; }
constexpr bool is_letter(char c) { return is_upper(c) || (c >= 'a' && c <= 'z'); }
constexpr bool is_hex(char c) { return is_digit(c) || (c >= 'a' && c <= 'f'); }
constexpr bool is_high(char c) { return static_cast<unsigned char>(c) >= 0x80; }
constexpr bool in_host_name(char c) {
  return is_letter(c) || is_digit(c) || c == '.' || c == '-' || c == '_';
}

// Takes a literal. Its length is a constant, so the comparison is a few instructions.
template <std::size_t N>
[[gnu::always_inline]] inline bool take(std::string_view& text, const char (&literal)[N]) {
  if (text.size() < N - 1 || std::memcmp(text.begin(), literal, N - 1) != 0) return false;
  text.remove_prefix(N - 1);
  return true;
}

template <typename Predicate>
std::string_view take_while(std::string_view& text, Predicate holds) {
  std::size_t length = 0;
  while (length < text.size() && holds(text[length])) ++length;
  const std::string_view taken(text.begin(), length);
  text.remove_prefix(length);
  return taken;
}

// Takes the text before `separator` and the separator itself, or everything if there is none.
[[gnu::always_inline]] inline std::string_view take_until(std::string_view& text,
                                                          std::string_view separator) {
  const std::size_t at = text.find(separator);
  const std::string_view taken = text.substr(0, at);
  text.remove_prefix(at == kNowhere ? text.size() : at + separator.size());
  return taken;
}

// Takes up to 18 digits. No digits read as 0.
inline std::int64_t take_number(std::string_view& text) {
  std::int64_t value = 0;
  std::size_t length = 0;
  while (length < text.size() && length < 18 && is_digit(text[length])) {
    value = value * 10 + (text[length++] - '0');
  }
  text.remove_prefix(length);
  return value;
}

// No digits, or too many, read as 0.
inline std::uint64_t take_hex(std::string_view& text) {
  std::uint64_t value = 0;
  return absl::SimpleHexAtoi(to_absl(take_while(text, is_hex)), &value) ? value : 0;
}

}  // namespace cistern::insights
