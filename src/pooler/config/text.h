#pragma once

#include <charconv>
#include <expected>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

// Text handling shared by the readers of every kind of configuration file.

namespace cistern::text {

inline constexpr std::string_view kBlanks = " \t\r\n\f\v";

std::string_view trim(std::string_view text);
std::string to_lower(std::string_view text);
bool equal_ignoring_case(std::string_view a, std::string_view b);

// How many bytes at the start are valid UTF-8.
std::size_t utf8_prefix(std::string_view bytes);
// With \xNN for each byte that is not.
std::string as_utf8(std::string_view bytes);

// The decimal number that is all of `text`, if it fits.
template <typename Number>
std::optional<Number> whole_number(std::string_view text) {
  Number number{};
  const auto [end, error] = std::from_chars(text.begin(), text.end(), number);
  if (error != std::errc() || end != text.end()) return std::nullopt;
  return number;
}

// Keeps empty parts.
std::vector<std::string_view> split(std::string_view text, char separator);

// Removes and returns the start of `text`, up to the first of `stops` or the end.
std::string_view take_until(std::string_view& text, std::string_view stops);

// `text` starts with a quote. Removes the quoted part, in which a doubled quote stands for one, and
// returns its contents, or nothing if the quote is never closed.
std::optional<std::string> take_quoted(std::string_view& text);

// The reverse of take_quoted.
std::string quoted(std::string_view text, char quote);

// Whether there is nothing here but blanks and perhaps a ; or # comment.
bool is_blank_or_comment(std::string_view text);

struct Line {
  int number;
  std::string text;  // trimmed
};

// The lines that are not blank. They may end in LF, CRLF or CR. A no-break space outside quotes, as
// left by pasting from a web page, becomes a plain one. A line may start with UTF-8's mark.
std::vector<Line> lines_of(std::string_view text);

// A text file's contents, or why it cannot be read. One with a byte-order mark comes as UTF-8,
// without the mark.
std::expected<std::string, std::string> read_file(const std::string& path);

// "; did you mean NAME?" if one of `names` is close to `word`, else empty.
std::string did_you_mean(std::string_view word, std::span<const std::string_view> names);

// "a, b or c"
std::string one_of(std::span<const std::string_view> words);

}  // namespace cistern::text
