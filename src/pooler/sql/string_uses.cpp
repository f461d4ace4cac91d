#include "pooler/sql/string_uses.h"

#include <absl/container/flat_hash_set.h>

#include <algorithm>
#include <utility>

#include "pooler/sql/editor.h"
#include "pooler/sql/tokens.h"

namespace cistern {
namespace {

using namespace sql_tokens;

bool takes_only_data(const Token& verb) {
  return is_any_of(verb, {"raise", "assert", "insert", "update", "delete", "if"});
}

// Whether the statement calls anything but the functions that put strings together.
bool calls_function(SqlLexer rest) {
  Token last;
  for (Token token = rest.next(); token && !token.is(';'); token = rest.next()) {
    const Token before = std::exchange(last, token);
    if (token.is('(') && is_name(before) && !is_any_of(before, {"format", "concat"})) return true;
  }
  return false;
}

bool lacks_set_of_update(std::string_view sql) {
  bool open = false;
  Token last;
  for (SqlLexer lexer(sql); const Token token = lexer.next();) {
    if (open && token.is(';')) break;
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
  Token target = rest.next();
  if (target.is("strict")) target = rest.next();
  return rest.next().is(',') ? Token{} : target;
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

std::optional<effect::Flags> StringUses::only_resembles_command(std::string_view text,
                                                                const Token& statement,
                                                                bool is_executed) {
  const std::string_view target = text.substr(0, text.find('='));
  SqlLexer words(target);
  const Token verb = words.next();
  if (is_executed || !is_any_of(verb, {"set", "load"}) || !words.next().is('%')) return {};
  if (verb.is("set") && !target.contains('.') && survey().has_open_update) return 0;
  const Fate fate = fate_in(statement);
  if (fate == Fate::Executed) return {};
  // Other code may execute it, but SQL is hardly written like a sentence.
  if (fate == Fate::Data || verb.text == "Set" || verb.text == "Load") return 0;
  if (fate == Fate::Returned || runs_unbuilt_text()) return {};
  return verb.is("set") ? effect::kHandsSetting : effect::kHandsLoad;
}

// Whether an EXECUTE begins with text that the body has not put together, but may have got back
// from a table or a procedure.
bool StringUses::runs_unbuilt_text() {
  if (runs_unbuilt_text_) return *runs_unbuilt_text_;
  const SqlEditor tokens(body_, {.standard_strings = standard_strings_});
  absl::flat_hash_set<std::string> built{"format", "concat"};
  absl::flat_hash_set<std::string> given;  // to a procedure, which may change them
  std::vector<std::string> heads;
  bool in_call = false;
  for (std::size_t at = 0; at < tokens.size(); ++at) {
    const Token& token = tokens[at];
    const std::string name = is_name(token) ? identifier(token) : "";
    const std::size_t sign = at + (is_any_of(tokens[at + 1], {"text", "varchar"}) ? 2 : 1);
    in_call = token.is("call") || (in_call && !token.is(';'));
    if (tokens[at - 1].is("execute") && !is_string(token)) heads.push_back(name);
    if (in_call && !tokens[at + 1].is('(')) given.insert(name);
    if (is_name(token) && tokens[sign].is(':') && tokens[sign + 1].is('=')) built.insert(name);
  }
  return *(runs_unbuilt_text_ = std::ranges::any_of(heads, [&](const std::string& head) {
             return !built.contains(head) || given.contains(head);
           }));
}

StringUses::Fate StringUses::fate_by(const Token& verb) {
  if (is_any_of(verb, {"perform", "call", "elsif"})) return Fate::Passed;
  return verb.is("return") ? Fate::Returned : Fate::Executed;
}

StringUses::Fate StringUses::fate_in(const Token& statement) {
  SqlLexer words(std::string_view(statement.text.begin(), body_.end()));
  const SqlLexer whole = words;
  if (statement.is("declare")) words.next();
  const Token first = words.next();
  Token second = words.next();
  if (fate_by(first) != Fate::Executed && !second.is("query")) return fate_by(first);
  while (second.is('.') && is_name(words.next())) second = words.next();  // a record's field
  const bool assigns = second.is(':') || second.is('=') ||
                       (is_any_of(second, {"text", "varchar"}) && words.next().is(':'));
  const Token target = first.is("select") ? filled_by(whole) : assigns ? first : Token{};
  if (!is_name(target)) return Fate::Executed;
  const auto found = survey().names.find(identifier(target));
  const Fate of_target = found == survey().names.end() ? Fate::Data : found->second;
  return std::max(of_target, calls_function(whole) ? Fate::Passed : Fate::Data);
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
    const Token before = std::exchange(last, token);
    const bool is_filled = first.is("select") && is_any_of(before, {"into", "strict"});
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
      fate = std::max(fate, fate_by(first));
    }
  }
  return found;
}

}  // namespace cistern
