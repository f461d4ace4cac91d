#include "insights/collect/statement_text.h"

#include "common/sql_lexer.h"
#include "common/sql_shape.h"
#include "insights/text/encoding.h"
#include "insights/text/escape.h"

namespace cistern::insights {

std::string statement_name(std::string_view sql) {
  return shorten(to_utf8(normalize_sql(sql)), kLongestStatementKept);
}

bool holds_several_statements(std::string_view sql) {
  if (!sql.contains(';')) return false;
  SqlLexer lexer(sql);
  bool ended = false;
  for (Token token = lexer.next(); token; token = lexer.next()) {
    if (ended && !token.is(';')) return true;
    ended |= token.is(';');
  }
  return false;
}

}  // namespace cistern::insights
