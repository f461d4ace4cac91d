#include "pooler/config/command.h"

#include <fmt/core.h>

#include "pooler/config/text.h"

namespace cistern {
namespace {

values::Parsed<std::string> take_command_word(std::string_view& text) {
  std::string word;
  while (!text.empty() && !text::kBlanks.contains(text.front())) {
    if (text.front() != '"' && text.front() != '\'') {
      word += text.front();
      text.remove_prefix(1);
    } else if (const auto quoted = text::take_quoted(text)) {
      word += *quoted;
    } else {
      return std::unexpected("a quote is never closed");
    }
  }
  return word;
}

values::Parsed<std::string> fill_in_names(std::string_view word, const LoginNames& names) {
  std::string result;
  for (std::size_t i = 0; i < word.size(); ++i) {
    if (word[i] != '%') {
      result += word[i];
      continue;
    }
    switch (++i < word.size() ? word[i] : '\0') {
      case 'h': result += names.host; break;
      case 'p': result += names.port; break;
      case 'd': result += names.dbname; break;
      case 'u': result += names.user; break;
      case '%': result += '%'; break;
      default:
        return std::unexpected(
            fmt::format("expected %h, %p, %d, %u or %%, not \"{}\"", word.substr(i - 1, 2)));
    }
  }
  if (result.starts_with('-') && !word.starts_with('-')) {
    return std::unexpected(fmt::format("the name \"{}\" would be taken for an option", result));
  }
  return result;
}

}  // namespace

values::Parsed<std::vector<std::string>> expand_command(std::string_view command,
                                                        const LoginNames& names) {
  std::vector<std::string> words;
  while (!(command = text::trim(command)).empty()) {
    auto word = take_command_word(command);
    if (word && words.empty() && word->contains('%')) {
      return std::unexpected("the program's own name cannot hold %");
    }
    if (word) word = fill_in_names(*word, names);
    if (!word) return std::unexpected(word.error());
    words.push_back(std::move(*word));
  }
  return words;
}

}  // namespace cistern
