#include "pooler/config/hba_fields.h"

#include <optional>

#include "pooler/config/text.h"

namespace cistern {
namespace {

// Quotes may cover any part of a word, as in ldapprefix="cn=".
std::optional<HbaWord> take_hba_word(std::string_view& rest) {
  HbaWord word{.quoted = rest.starts_with('"')};
  while (true) {
    word.text += text::take_until(rest, "\",# \t\r\n\f\v");
    if (rest.starts_with('"')) {
      const auto quoted = text::take_quoted(rest);
      if (!quoted) return std::nullopt;
      word.text += *quoted;
    } else if (rest.starts_with('#') && word.text.contains('=')) {
      word.text += '#';  // inside an option's value, which may be a password
      rest.remove_prefix(1);
    } else {
      return word;
    }
  }
}

}  // namespace

std::expected<std::vector<HbaField>, std::string> split_hba_fields(std::string_view line) {
  std::vector<HbaField> fields;
  bool after_comma = false;
  for (line = text::trim(line); !line.empty() && line[0] != '#'; line = text::trim(line)) {
    if (line[0] == ',') {
      line.remove_prefix(1);
      after_comma = true;
      continue;
    }
    auto word = take_hba_word(line);
    if (!word) return std::unexpected("a quote is not closed");
    if (!after_comma || fields.empty()) fields.emplace_back();
    fields.back().push_back(std::move(*word));
    after_comma = false;
  }
  return fields;
}

std::vector<std::string> words_of(std::span<const HbaField> fields) {
  std::vector<std::string> words;
  for (const HbaField& field : fields) {
    for (const HbaWord& word : field) words.push_back(word.text);
  }
  return words;
}

std::vector<HbaLine> split_hba_lines(std::string_view text, const std::string& path,
                                     Problems& errors) {
  std::vector<HbaLine> result;
  const std::vector<text::Line> lines = text::lines_of(text);
  for (std::size_t i = 0; i < lines.size(); ++i) {
    if (text::is_blank_or_comment(lines[i].text)) continue;
    const Origin origin{path, lines[i].number};
    std::string line(lines[i].text);
    // A backslash after a # does not count: a comment must not swallow the rule below it.
    while (line.ends_with('\\') && !line.contains('#') && i + 1 < lines.size() &&
           lines[i + 1].number == lines[i].number + 1) {
      line.back() = ' ';
      line += lines[++i].text;
    }
    auto fields = split_hba_fields(line);
    if (!fields) {
      errors.push_back(origin.problem(fields.error()));
    } else if (!fields->empty()) {
      result.push_back({origin, std::move(*fields)});
    }
  }
  return result;
}

}  // namespace cistern
