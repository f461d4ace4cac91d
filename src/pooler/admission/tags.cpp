#include "pooler/admission/tags.h"

#include "common/percent_encoding.h"
#include "pooler/config/text.h"

namespace cistern {
namespace {

// `encoded` must not be empty.
char take_decoded(std::string_view& encoded) {
  if (const auto escaped = take_percent_escape(encoded)) return *escaped;
  if (encoded.starts_with("\\'")) encoded.remove_prefix(1);
  const char byte = encoded[0];
  encoded.remove_prefix(1);
  return byte;
}

// A comma in a value is encoded, so each one parts two tags.
std::optional<TagValue> find_in_comment(std::string_view comment, std::string_view key) {
  while (!comment.empty()) {
    std::string_view value = text::take_until(comment, ",");
    if (!comment.empty()) comment.remove_prefix(1);
    if (!TagValue{text::trim(text::take_until(value, "="))}.is_like(key)) continue;
    value = text::trim(value);
    if (value.size() >= 3 && value.starts_with("='") && value.ends_with('\''))
      return TagValue{value.substr(2, value.size() - 3)};
  }
  return std::nullopt;
}

}  // namespace

bool TagValue::is_like(std::string_view pattern) const {
  std::string_view rest = encoded;
  for (; !pattern.empty() && pattern != "*"; pattern.remove_prefix(1)) {
    if (rest.empty() || take_decoded(rest) != pattern[0]) return false;
  }
  return rest.empty() || !pattern.empty();
}

std::optional<TagValue> find_tag(std::string_view sql, std::string_view key) {
  sql = text::trim(sql.substr(0, sql.find_last_not_of(" \t\r\n;") + 1));
  if (sql.starts_with("/*")) {
    const std::string_view rest = sql.substr(2);
    if (const auto value = find_in_comment(rest.substr(0, rest.find("*/")), key)) return value;
  }
  if (!sql.ends_with("*/")) return std::nullopt;
  sql.remove_suffix(2);
  const std::size_t start = sql.rfind("/*");
  return start != sql.npos ? find_in_comment(sql.substr(start + 2), key) : std::nullopt;
}

}  // namespace cistern
