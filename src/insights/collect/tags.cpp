#include "insights/collect/tags.h"

#include <fmt/format.h>

#include "common/percent_encoding.h"
#include "common/sql_lexer.h"
#include "insights/history/dimension.h"
#include "insights/logs/scan.h"
#include "insights/text/escape.h"
#include "insights/text/views.h"

namespace cistern::insights {
namespace {

constexpr std::size_t kMostTagKeys = 50;
constexpr std::size_t kLongestTagPart = 100;

using Tags = std::map<std::string, std::string>;

std::string decode_tag_part(std::string_view text) {
  std::string bytes;
  while (!text.empty()) {
    if (const auto escaped = take_percent_escape(text)) {
      bytes += *escaped;
    } else {
      if (text.starts_with("\\'")) text.remove_prefix(1);
      bytes += text[0];
      text.remove_prefix(1);
    }
  }
  return shorten(printable(bytes), kLongestTagPart);
}

// Sqlcommenter escapes a quote. A bare one is SQL that was commented out, as in a='b' AND c='d'.
bool has_bare_quote(std::string_view value) {
  for (std::size_t i = 0; i < value.size(); ++i) {
    if (value[i] == '\'' && (i == 0 || value[i - 1] != '\\')) return true;
  }
  return false;
}

// Nothing, unless the whole comment is tags.
Tags tags_in_comment(std::string_view comment) {
  Tags tags;
  for (const std::string_view part : split(comment, ',')) {
    std::string_view value = trim(part);
    const auto key = take_while(value, [](char c) { return in_host_name(c) || c == '%'; });
    if (key.empty() || !take(value, "='") || !value.ends_with('\'')) return {};
    value.remove_suffix(1);
    if (has_bare_quote(value)) return {};
    tags[decode_tag_part(key)] = decode_tag_part(value);
  }
  return tags;
}

Tags tags_in_statement(std::string_view sql) {
  Tags tags;
  SqlLexer lexer(sql);
  for (const char* start = sql.data();;) {
    const Token token = lexer.next();
    std::string_view gap(start, token ? token.text.data() : sql.data() + sql.size());
    for (take_until(gap, "/*"); gap.contains("*/"); take_until(gap, "/*")) {
      tags.merge(tags_in_comment(take_until(gap, "*/")));
    }
    if (!token) return tags;
    start = token.text.data() + token.text.size();
  }
}

}  // namespace

std::string TagReader::read(std::string_view sql, std::int64_t now) {
  if (!sql.contains("/*")) return std::string(kNoTags);
  if (std::exchange(hour_, now / 3600) != now / 3600) values_.clear();
  std::string name;
  for (const auto& [key, value] : tags_in_statement(sql)) {
    if (!admit(key, value)) continue;
    if (!name.empty()) name += kTagSeparator;
    name += fmt::format("{}={}", key, value);
  }
  return name.empty() ? std::string(kNoTags) : name;
}

bool TagReader::admit(const std::string& key, const std::string& value) {
  if (key == "traceparent" || key == "tracestate") return false;
  if (values_.size() >= kMostTagKeys && !values_.contains(key)) return false;
  std::set<std::string>& known = values_[key];
  if (known.size() < kMostValues) known.insert(value);
  return known.contains(value);
}

}  // namespace cistern::insights
