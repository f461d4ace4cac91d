#pragma once

#include <climits>
#include <cstddef>
#include <expected>
#include <string>
#include <string_view>
#include <vector>

#include "pooler/config/keywords.h"

// Parsers for the values of settings and options. Each accepts quotes around the value and a
// comment after it. An error reads like `expected a number of seconds, not "soon"`.

namespace cistern::values {

template <typename T>
using Parsed = std::expected<T, std::string>;

// Without one pair of quotes around the whole.
std::string_view unquoted(std::string_view text);

// A number or a keyword, without quotes or comment.
std::string_view bare_word(std::string_view text);

// A name, which may itself hold ; or #: a comment counts only after a blank.
std::string_view bare_name(std::string_view text);

Parsed<bool> parse_flag(std::string_view text);
Parsed<Tristate> parse_tristate(std::string_view text);
Parsed<int> parse_integer(std::string_view text, int min = 0, int max = INT_MAX);
Parsed<int> parse_file_mode(std::string_view text);
Parsed<Duration> parse_seconds(std::string_view text);
Parsed<std::size_t> parse_bytes(std::string_view text);
bool is_auto(std::string_view text);
// A number, or kAutoPoolSize.
Parsed<int> parse_pool_size(std::string_view text);
// As the console shows one.
Parsed<std::uint64_t> parse_fingerprint(std::string_view text);

// Items are separated by commas, and also by blanks outside quotes.
Parsed<std::vector<std::string>> parse_list(std::string_view text);

// The position in `words`, in any letter case.
Parsed<std::size_t> parse_choice(std::string_view text, Keywords words);

template <typename Enum>
Parsed<Enum> parse_keyword(std::string_view text, Keywords words = keywords_of(Enum{})) {
  const Parsed<std::size_t> position = parse_choice(text, words);
  if (!position) return std::unexpected(position.error());
  return static_cast<Enum>(*position);
}

// Success, or what is wrong.
using Outcome = std::expected<void, std::string>;

template <typename Field, typename T>
Outcome store(Field& field, Parsed<T>&& parsed) {
  if (!parsed) return std::unexpected(std::move(parsed.error()));
  field = std::move(*parsed);
  return {};
}

}  // namespace cistern::values
