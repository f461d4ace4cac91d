#include "pooler/queries/request_sql.h"

#include <algorithm>
#include <vector>

#include "common/sql_lexer.h"
#include "common/sql_shape.h"
#include "pooler/config/text.h"
#include "pooler/session/intake.h"

namespace cistern {
namespace {

// In SJIS, GBK and BIG5, a character's second byte may look like a backslash. Where that would
// escape a quote or a backslash, we could no longer tell literals from the rest.
std::string_view unambiguous_part(std::string_view sql) {
  for (std::size_t i = text::utf8_prefix(sql); i + 2 < sql.size(); ++i) {
    const bool may_escape = sql[i + 1] == '\\' && (sql[i + 2] == '\'' || sql[i + 2] == '\\');
    if (may_escape && static_cast<unsigned char>(sql[i]) >= 0x80) return sql.substr(0, i);
  }
  return sql;
}

}  // namespace

std::optional<std::string_view> first_work_in(std::string_view bytes, const ClientSession& client) {
  constexpr int kMostLooks = 16;
  std::optional<std::string_view> first;
  std::vector<std::string_view> closed;
  bool parsed = false;  // so a Bind means that statement, which the session does not have yet
  for (int looks = 0; looks < kMostLooks; ++looks) {
    const auto message = peek_message(bytes);
    if (!message || !message->valid()) break;
    bytes.remove_prefix(message->bytes.size());
    Reader reader(message->body());
    if (message->type == frontend::kClose && reader.byte() == 'S') closed.push_back(reader.text());
    if (message->type == frontend::kBind) {
      reader.text();
      if (std::exchange(parsed, false) || std::ranges::count(closed, reader.text()) > 0) continue;
    }
    const auto sql = sql_in(*message, client);
    if (!sql) continue;
    if (!only_begins(*sql)) return sql;
    parsed = message->type == frontend::kParse;
    if (!first) first = sql;
  }
  return first;
}

std::string display_text(std::string_view sql) {
  constexpr std::size_t kLongest = 4096;
  sql = sql.substr(0, kLongestFingerprinted);
  const std::string_view part = unambiguous_part(sql);
  std::string text = text::as_utf8(normalize_sql(part));
  if (part.size() < sql.size()) text += " ...";
  return text.substr(0, text::utf8_prefix(std::string_view(text).substr(0, kLongest)));
}

bool only_begins(std::string_view sql) {
  SqlLexer lexer(sql);
  Token token = lexer.next();
  if (!token.is("begin") && !token.is("start")) return false;
  while (token && !token.is(';')) token = lexer.next();
  return !lexer.next();
}

}  // namespace cistern
