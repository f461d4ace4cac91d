#include "pooler/sql/transaction_control.h"

#include <algorithm>
#include <array>

#include "common/sql_lexer.h"
#include "pooler/config/text.h"

namespace cistern {
namespace {

Control begin_with(SqlLexer modes) {
  bool read_only = false;
  while (const Token word = modes.next()) {
    if (word.is("write") || word.is("repeatable") || word.is("serializable")) return Control::Begin;
    read_only |= word.is("only");
  }
  return read_only ? Control::BeginReadOnly : Control::Begin;
}

Control end_with(SqlLexer rest, Control plain) {
  Token word = rest.next();
  if (word.is("work") || word.is("transaction")) word = rest.next();
  if (!word) return plain;
  return plain == Control::Rollback && word.is("to") ? Control::RollbackTo : Control::Other;
}

Control set_with(SqlLexer rest) {
  if (!rest.next().is("local")) return Control::Setting;
  const std::string name = text::to_lower(rest.next().text);
  return name.contains("transaction") || name.contains("cistern") ? Control::Setting
                                                                  : Control::SetLocal;
}

}  // namespace

std::string_view take_statement(std::string_view& sql, bool standard_strings) {
  if (!sql.contains(';')) return std::exchange(sql, {});
  SqlLexer lexer(sql, standard_strings);
  Token token = lexer.next();
  while (token && !token.is(';')) token = lexer.next();
  if (!token) return std::exchange(sql, {});
  const std::string_view statement(sql.begin(), token.text.begin());
  while (token.is(';')) token = lexer.next();
  sql = token ? std::string_view(token.text.begin(), sql.end()) : std::string_view();
  return statement;
}

Control control_in(std::string_view statement) {
  SqlLexer rest(statement);
  const Token verb = rest.next();
  if (verb.is("select") || verb.is("with") || verb.is("values") || verb.is("table") ||
      verb.is('(') || !verb)
    return Control::Query;
  if (verb.is("begin") || verb.is("start")) return begin_with(rest);
  if (verb.is("commit") || verb.is("end")) return end_with(rest, Control::Commit);
  if (verb.is("rollback") || verb.is("abort")) return end_with(rest, Control::Rollback);
  if (verb.is("savepoint") || verb.is("release")) return Control::Savepoint;
  if (verb.is("set")) return set_with(rest);
  const bool of_session = verb.is("reset") || verb.is("show") || verb.is("deallocate");
  return of_session ? Control::Setting : Control::Other;
}

bool is_plain_begin(std::string_view sql) {
  static constexpr auto kVerbs =
      std::to_array<std::string_view>({"begin transaction", "begin", "start transaction"});
  static constexpr auto kModes = std::to_array<std::string_view>(
      {" isolation level read committed", " isolation level repeatable read",
       " isolation level serializable", " read only", " read write", " deferrable"});
  const auto take = [&](std::string_view words) {
    const bool found = text::equal_ignoring_case(sql.substr(0, words.size()), words);
    if (found) sql.remove_prefix(words.size());
    return found;
  };
  if (std::ranges::none_of(kVerbs, take)) return false;
  while (!sql.empty() && sql != ";") {
    if (std::ranges::none_of(kModes, take)) return false;
  }
  return true;
}

bool is_lone_word(std::string_view sql, std::string_view word) {
  if (sql.ends_with(';')) sql.remove_suffix(1);
  return text::equal_ignoring_case(sql, word);
}

}  // namespace cistern
