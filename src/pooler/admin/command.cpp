#include "pooler/admin/command.h"

#include "common/sql_lexer.h"
#include "pooler/config/text.h"
#include "pooler/session/parameters.h"

namespace cistern {
namespace {

bool is_quoted(const Token& token) {
  return token.text.starts_with('\'') || token.text.starts_with('"');
}

std::expected<std::string, std::string> without_quotes(std::string_view text) {
  const char quote = text[0];
  std::string contents;
  for (std::size_t i = 1; i < text.size(); ++i) {
    if (text[i] == quote) ++i;
    if (i == text.size()) return contents;
    contents += text[i];
  }
  return std::unexpected("unterminated quoted text");
}

}  // namespace

std::expected<Command, std::string> parse_command(std::string_view text) {
  Command command;
  SqlLexer lexer(text);
  Token token = lexer.next();
  if (token && !token.is(';')) {
    command.verb = text::to_lower(token.text);
    token = lexer.next();
  }
  // Unquoted tokens that touch are one argument, as in my-database or /etc/users.txt.
  const char* touching = nullptr;
  for (; token && !token.is(';'); token = lexer.next()) {
    const bool after_key = command.verb == "set" && command.arguments.size() == 1;
    if (after_key && (token.is('=') || token.is("to"))) {
      touching = nullptr;
    } else if (is_quoted(token)) {
      auto contents = without_quotes(token.text);
      if (!contents) return std::unexpected(contents.error());
      command.arguments.push_back(std::move(*contents));
      touching = nullptr;
    } else {
      if (token.text.data() != touching) command.arguments.emplace_back();
      command.arguments.back() += token.text;
      touching = token.text.end();
    }
  }
  while (token.is(';')) token = lexer.next();
  if (token) return std::unexpected("the console takes one command at a time");
  return command;
}

}  // namespace cistern
