#include "pooler/config/text.h"

#include <absl/strings/ascii.h>
#include <absl/strings/match.h>
#include <absl/strings/str_split.h>
#include <fmt/core.h>
#include <sys/stat.h>
#include <unicode/ucnv.h>
#include <unicode/utf8.h>

#include <algorithm>
#include <cerrno>
#include <cstdio>
#include <memory>
#include <numeric>
#include <system_error>
#include <utility>

#include "common/absl_text.h"

namespace cistern::text {
namespace {

constexpr std::size_t kMaxFileSize = std::size_t{256} << 20;

// Bytes with no mark of another encoding stay as they are: a password need not be UTF-8.
std::expected<std::string, std::string> decode(std::string bytes) {
  UErrorCode status = U_ZERO_ERROR;
  auto size = static_cast<std::int32_t>(bytes.size());
  std::int32_t mark = 0;
  const char* encoding = ucnv_detectUnicodeSignature(bytes.data(), size, &mark, &status);
  bytes.erase(0, mark);
  size -= mark;
  if (encoding == nullptr || std::string_view(encoding) == "UTF-8") return bytes;
  const icu::LocalUConverterPointer from(ucnv_open(encoding, &status));
  ucnv_setToUCallBack(from.getAlias(), UCNV_TO_U_CALLBACK_STOP, nullptr, nullptr, nullptr, &status);
  std::string text(bytes.size() * 2, '\0');
  text.resize(ucnv_toAlgorithmic(UCNV_UTF8, from.getAlias(), text.data(), size * 2, bytes.data(),
                                 size, &status));
  if (U_FAILURE(status))
    return std::unexpected(fmt::format("it is not valid {}; save it as UTF-8", encoding));
  return text;
}

std::string with_plain_spaces(std::string_view line) {
  // The second, of zero width, is also left where files with a byte-order mark were joined.
  static constexpr std::string_view kNoBreakSpaces[] = {"\u00A0", "\uFEFF"};
  std::string result;
  char open_quote = 0;
  for (char c : line) {
    result += c;
    if (c == open_quote) {
      open_quote = 0;
    } else if (!open_quote && (c == '"' || c == '\'')) {
      open_quote = c;
    } else if (!open_quote) {
      for (const std::string_view space : kNoBreakSpaces) {
        if (result.ends_with(space))
          result.replace(result.size() - space.size(), space.size(), " ");
      }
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
  std::string value;
  while (true) {
    const std::size_t valid = utf8_prefix(bytes);
    value += bytes.substr(0, valid);
    if (valid == bytes.size()) return value;
    value += fmt::format("\\x{:02x}", static_cast<unsigned char>(bytes[valid]));
    bytes.remove_prefix(valid + 1);
  }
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
    std::string line(trim(with_plain_spaces(take_until(text, "\r\n"))));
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

  auto text = decode(std::move(bytes));
  if (text && text->contains('\0')) {
    return std::unexpected("it holds a zero byte, as UTF-16 does; save it as UTF-8 text");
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
