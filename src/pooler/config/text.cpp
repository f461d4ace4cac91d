#include "pooler/config/text.h"

#include <absl/strings/ascii.h>
#include <absl/strings/match.h>
#include <absl/strings/str_split.h>
#include <fmt/core.h>
#include <sys/stat.h>
#include <unicode/ucnv.h>
#include <unicode/ucnv_cb.h>
#include <unicode/utf8.h>

#include <algorithm>
#include <cerrno>
#include <cstdio>
#include <iterator>
#include <memory>
#include <numeric>
#include <system_error>
#include <utility>

#include "common/absl_text.h"

namespace cistern::text {
namespace {

constexpr std::size_t kMaxFileSize = std::size_t{256} << 20;
constexpr std::string_view kUtf8 = "UTF-8";

// Removes a byte-order mark, and returns the encoding that it stands for.
const char* take_mark(std::string_view& bytes) {
  UErrorCode status = U_ZERO_ERROR;
  std::int32_t length = 0;
  const char* encoding = ucnv_detectUnicodeSignature(
      bytes.data(), static_cast<std::int32_t>(bytes.size()), &length, &status);
  bytes.remove_prefix(length);
  return encoding != nullptr ? encoding : "UTF-8";
}

// Nothing if the encoding is unknown, `on_invalid` stops, or the text is longer than `room`.
std::optional<std::string> convert(std::string_view bytes, const char* encoding,
                                   UConverterToUCallback on_invalid, std::size_t room) {
  UErrorCode status = U_ZERO_ERROR;
  const icu::LocalUConverterPointer from(ucnv_open(encoding, &status));
  ucnv_setToUCallBack(from.getAlias(), on_invalid, nullptr, nullptr, nullptr, &status);
  std::string text(room, '\0');
  text.resize(ucnv_toAlgorithmic(UCNV_UTF8, from.getAlias(), text.data(),
                                 static_cast<std::int32_t>(room), bytes.data(),
                                 static_cast<std::int32_t>(bytes.size()), &status));
  return U_SUCCESS(status) ? std::optional(std::move(text)) : std::nullopt;
}

// ICU's own escape has capital digits, which would make new series of metrics' labels.
void escape_invalid(const void* /*context*/, UConverterToUnicodeArgs* output, const char* bytes,
                    std::int32_t size, UConverterCallbackReason reason, UErrorCode* status) {
  if (reason > UCNV_IRREGULAR) return;  // the converter is being reset or closed
  std::u16string escapes;
  for (const unsigned char byte : std::string_view(bytes, size))
    fmt::format_to(std::back_inserter(escapes), "\\x{:02x}", byte);
  *status = U_ZERO_ERROR;
  ucnv_cbToUWriteUChars(output, escapes.data(), static_cast<std::int32_t>(escapes.size()), 0,
                        status);
}

// Bytes with no mark of another encoding stay as they are: a password need not be UTF-8.
std::expected<std::string, std::string> decode(std::string_view bytes) {
  const char* encoding = take_mark(bytes);
  if (encoding == kUtf8) return std::string(bytes);
  auto text = convert(bytes, encoding, UCNV_TO_U_CALLBACK_STOP, 2 * bytes.size());
  if (!text) return std::unexpected(fmt::format("it is not valid {}; save it as UTF-8", encoding));
  return std::move(*text);
}

// Where UTF-8 files have been joined, a line starts with the mark of the next.
std::string_view without_mark(std::string_view line) {
  std::string_view rest = line;
  return take_mark(rest) == kUtf8 ? rest : line;
}

std::string with_plain_spaces(std::string_view line) {
  static constexpr std::string_view kNoBreakSpace = "\u00A0";
  std::string result;
  char open_quote = 0;
  for (char c : line) {
    result += c;
    if (c == open_quote) {
      open_quote = 0;
    } else if (!open_quote && (c == '"' || c == '\'')) {
      open_quote = c;
    } else if (!open_quote && result.ends_with(kNoBreakSpace)) {
      result.replace(result.size() - kNoBreakSpace.size(), kNoBreakSpace.size(), " ");
    }
  }
  return result;
}

// Insertions, deletions and substitutions needed to turn one into the other.
std::size_t edit_distance(std::string_view a, std::string_view b) {
  std::vector<std::size_t> row(b.size() + 1);
  std::iota(row.begin(), row.end(), 0);
  for (char from : a) {
    std::size_t diagonal = row[0]++;
    for (std::size_t j = 1; j <= b.size(); ++j) {
      const std::size_t substituted = diagonal + (absl::ascii_tolower(from) == b[j - 1] ? 0 : 1);
      diagonal = row[j];
      row[j] = std::min({substituted, row[j] + 1, row[j - 1] + 1});
    }
  }
  return row.back();
}

}  // namespace

std::string_view trim(std::string_view text) {
  return from_absl(absl::StripAsciiWhitespace(to_absl(text)));
}

std::string to_lower(std::string_view text) { return absl::AsciiStrToLower(to_absl(text)); }

bool equal_ignoring_case(std::string_view a, std::string_view b) {
  return absl::EqualsIgnoreCase(to_absl(a), to_absl(b));
}

std::size_t utf8_prefix(std::string_view bytes) {
  for (std::size_t end = 0; end < bytes.size();) {
    const std::size_t start = end;
    UChar32 character = 0;
    // NOLINTNEXTLINE(bugprone-inc-dec-in-conditions): inside ICU's macro.
    U8_NEXT(bytes, end, bytes.size(), character);
    if (character < 0) return start;
  }
  return bytes.size();
}

std::string as_utf8(std::string_view bytes) {
  constexpr std::size_t kEscapeSize = 4;
  return convert(bytes, "UTF-8", escape_invalid, kEscapeSize * bytes.size()).value_or("");
}

std::vector<std::string_view> split(std::string_view text, char separator) {
  std::vector<std::string_view> parts;
  for (const absl::string_view part : absl::StrSplit(to_absl(text), separator))
    parts.push_back(from_absl(part));
  return parts;
}

std::string_view take_until(std::string_view& text, std::string_view stops) {
  const std::string_view taken = text.substr(0, text.find_first_of(stops));
  text.remove_prefix(taken.size());
  return taken;
}

std::optional<std::string> take_quoted(std::string_view& text) {
  const std::string_view quote = text.substr(0, 1);
  std::string contents;
  while (true) {
    text.remove_prefix(1);
    contents += take_until(text, quote);
    if (text.empty()) return std::nullopt;
    text.remove_prefix(1);
    if (!text.starts_with(quote)) return contents;
    contents += quote;
  }
}

std::string quoted(std::string_view text, char quote) {
  std::string result(1, quote);
  for (const char c : text) result.append(c == quote ? 2 : 1, c);
  return result + quote;
}

bool is_blank_or_comment(std::string_view text) {
  text = trim(text);
  return text.empty() || text[0] == ';' || text[0] == '#';
}

std::vector<Line> lines_of(std::string_view text) {
  std::vector<Line> lines;
  for (int number = 1; !text.empty(); ++number) {
    std::string line(trim(with_plain_spaces(without_mark(take_until(text, "\r\n")))));
    if (!line.empty()) lines.push_back({number, std::move(line)});
    if (!text.empty()) text.remove_prefix(text.starts_with("\r\n") ? 2 : 1);
  }
  return lines;
}

std::expected<std::string, std::string> read_file(const std::string& path) {
  const auto close = [](std::FILE* file) { std::fclose(file); };
  const std::unique_ptr<std::FILE, decltype(close)> file(std::fopen(path.c_str(), "re"), close);
  if (!file) return std::unexpected(std::generic_category().message(errno));

  constexpr const char* kTooLarge = "it is larger than 256 MB";
  struct stat status{};
  if (fstat(fileno(file.get()), &status) == 0 && std::cmp_greater(status.st_size, kMaxFileSize)) {
    return std::unexpected(kTooLarge);
  }

  // A pipe does not tell its size.
  std::string bytes;
  char block[16384];
  while (const std::size_t count = std::fread(block, 1, sizeof block, file.get())) {
    bytes.append(block, count);
    if (bytes.size() > kMaxFileSize) return std::unexpected(kTooLarge);
  }
  if (std::ferror(file.get())) return std::unexpected(std::generic_category().message(errno));

  auto text = decode(bytes);
  if (text && text->contains('\0')) {
    return std::unexpected(
        "it holds a zero byte; save it as UTF-8 text, or as UTF-16 with a byte-order mark");
  }
  return text;
}

std::string did_you_mean(std::string_view word, std::span<const std::string_view> names) {
  if (word.size() > 100) return {};
  std::string_view best;
  std::size_t best_distance = std::max<std::size_t>(2, word.size() / 3) + 1;
  for (std::string_view name : names) {
    const std::size_t distance = edit_distance(word, name);
    if (distance < best_distance && distance < word.size()) {
      best = name;
      best_distance = distance;
    }
  }
  return best.empty() ? std::string() : fmt::format("; did you mean {}?", best);
}

std::string one_of(std::span<const std::string_view> words) {
  std::string result;
  for (std::size_t i = 0; i < words.size(); ++i) {
    if (i > 0) result += i + 1 == words.size() ? " or " : ", ";
    result += words[i];
  }
  return result;
}

}  // namespace cistern::text
