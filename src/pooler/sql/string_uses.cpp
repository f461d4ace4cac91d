#include "pooler/sql/string_uses.h"

#include <algorithm>
#include <utility>

#include "pooler/sql/tokens.h"

namespace cistern {
namespace {

using namespace sql_tokens;

bool takes_only_data(const Token& verb) {
  return is_any_of(verb, {"raise", "assert", "insert", "update", "delete", "if"});
}

bool only_passes(const Token& verb) { return is_any_of(verb, {"perform", "call", "return"}); }

bool lacks_set_of_update(std::string_view sql) {
  bool open = false;
  Token last;
  for (SqlLexer lexer(sql); const Token token = lexer.next();) {
    const Token before = std::exchange(last, token);
    const bool may_begin = !is_name(before) || before.is("do") || before.is("then");
    open = (token.is("update") && may_begin) || (open && !token.is("set"));
  }
  return open;
}

// The variable of a SELECT INTO that has only one.
Token filled_by(SqlLexer rest) {
  Token token = rest.next();
  while (token && !token.is(';') && !token.is("into")) token = rest.next();
  if (!token.is("into")) return {};
  const Token target = rest.next();
  return target.is("strict") || rest.next().is(',') ? Token{} : target;
}

}  // namespace

bool StringUses::may_build_sql(const Token& statement) {
  if (takes_only_data(statement)) return false;
  if (!executes_) {
    SqlLexer all(body_, standard_strings_);
    Token token = all.next();
    while (token && !token.is("execute")) token = all.next();
    executes_ = static_cast<bool>(token);
  }
  return *executes_;
}

bool StringUses::only_resembles_command(std::string_view text, const Token& statement,
                                        bool is_executed) {
  const std::string_view target = text.substr(0, text.find('='));
  SqlLexer words(target);
  const Token verb = words.next();
  if (is_executed || !is_any_of(verb, {"set", "load"}) || !words.next().is('%')) return false;
  if (verb.is("set") && !target.contains('.') && survey().has_open_update) return true;
  // The function that it is passed to may execute it, but SQL is hardly written like a sentence.
  const Fate fate = fate_in(statement);
  return fate == Fate::Data ||
         (fate == Fate::Passed && (verb.text == "Set" || verb.text == "Load"));
}

StringUses::Fate StringUses::fate_in(const Token& statement) {
  SqlLexer words(std::string_view(statement.text.begin(), body_.end()));
  if (statement.is("declare")) words.next();
  const Token first = words.next();
  const Token second = words.next();
  if (only_passes(first) && !second.is("query")) return Fate::Passed;
  const bool assigns = second.is(':') || second.is('=') ||
                       (is_any_of(second, {"text", "varchar"}) && words.next().is(':'));
  const Token target = first.is("select") ? filled_by(words) : assigns ? first : Token{};
  if (!is_name(target)) return Fate::Executed;
  const auto found = survey().names.find(identifier(target));
  return found == survey().names.end() ? Fate::Data : found->second;
}

// A variable counts as executed wherever it stands in a statement that is not known to do less.
const StringUses::Survey& StringUses::survey() {
  if (survey_) return *survey_;
  Survey& found = survey_.emplace(Survey{});
  Token first;
  std::string assigned;
  Token last;
  int cases = 0;  // open CASE expressions, whose THEN begins no statement
  for (SqlLexer lexer(body_, standard_strings_); const Token token = lexer.next();) {
    const bool is_filled = std::exchange(last, token).is("into") && first.is("select");
    if (token.is(';') || is_any_of(token, {"declare", "begin", "loop"}) ||
        (cases == 0 && is_any_of(token, {"then", "else"}))) {
      first = {};
      cases = 0;
    } else if (!first || token.is("execute")) {
      first = token;
      assigned = is_name(token) ? identifier(token) : "";
    } else if (is_string(token)) {
      found.has_open_update |= !takes_only_data(first) && lacks_set_of_update(unquote(token));
    } else if (is_name(token)) {
      cases += static_cast<int>(token.is("case")) - static_cast<int>(cases > 0 && token.is("end"));
      std::string name = identifier(token);
      if (name == assigned || is_filled || takes_only_data(first)) continue;
      Fate& fate = found.names[std::move(name)];
      fate = std::max(fate, only_passes(first) ? Fate::Passed : Fate::Executed);
    }
  }
  return found;
}

}  // namespace cistern
