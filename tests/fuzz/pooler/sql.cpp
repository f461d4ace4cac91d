// The SQL lexer, and what reads its tokens.

#include "common/sql_lexer.h"
#include "pooler/admin/command.h"
#include "pooler/session/short_read.h"
#include "pooler/session/state_sql.h"
#include "targets.h"

namespace cistern::fuzz {
namespace {

void check_tokens(std::string_view sql, bool standard_strings) {
  const char* end = sql.begin();
  SqlLexer lexer(sql, standard_strings);
  while (const Token token = lexer.next()) {
    require(!token.text.empty() && token.text.begin() >= end && token.text.end() <= sql.end(),
            "tokens follow one another inside the text");
    end = token.text.end();
    const Token alone = SqlLexer(token.text, standard_strings).next();
    require(alone.kind == token.kind && alone.text == token.text, "a token reads the same alone");
  }
}

void check_quoted(const std::string& quoted, bool standard_strings) {
  require(SqlLexer(quoted + " 'x' \"y\"", standard_strings).next().text == quoted,
          "quoted text is one token");
}

}  // namespace

void sql_lexer(std::string_view input) {
  const std::string functions[] = {"listed"};
  for (const bool standard_strings : {false, true}) {
    check_tokens(input, standard_strings);
    check_quoted(quote_literal(input), standard_strings);
    check_quoted(quote_identifier(input), standard_strings);

    SqlEffects effects;
    scan_sql(input, standard_strings, functions, effects);
    std::size_t end = 0;
    for (const SqlEffects::Reset& reset : effects.resets) {
      require(reset.end > end && reset.end <= input.size(), "resets end in order, in the text");
      end = reset.end;
    }
    require(prepared_body(input, "s", standard_strings).size() <= input.size(),
            "a prepared statement is part of its PREPARE");
  }
  fingerprint_read_only(input);
  require(fingerprint_sql(" /* c */ " + std::string(input)) == fingerprint_sql(input),
          "a comment leaves the fingerprint alone");
}

void console_command(std::string_view input) {
  const auto command = parse_command(input);
  if (!command) return require(!command.error().empty(), "an error has a reason");
  std::string quoted = "verb";
  for (const std::string& argument : command->arguments) quoted += ' ' + quote_identifier(argument);
  const auto again = parse_command(quoted + ';');
  require(again && again->arguments == command->arguments, "quoted arguments stay as they are");
}

}  // namespace cistern::fuzz
