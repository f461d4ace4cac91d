#include "pooler/sql/tokens.h"

#include <algorithm>

#include "pooler/config/text.h"
#include "pooler/sql/text.h"

namespace cistern::sql_tokens {

std::string unquote(const Token& token) {
  std::string_view text = token.text;
  if (token.kind == TokenKind::DollarString) {
    const std::size_t tag = text.find('$', 1) + 1;
    return std::string(text.substr(tag, text.size() - std::min(text.size(), 2 * tag)));
  }
  const char quote = token.kind == TokenKind::String ? '\'' : '"';
  const bool backslashes = text[0] == 'e' || text[0] == 'E';
  text.remove_prefix(text.find(quote) + 1);
  std::string contents;
  for (std::size_t i = 0; i + 1 < text.size(); ++i) {
    const bool escape = backslashes && text[i] == '\\';
    if (escape || text[i] == quote) ++i;
    contents += escape && std::string_view("nrt").contains(text[i]) ? '\n' : text[i];
  }
  return contents;
}

std::string in_single_quotes(std::string_view text) {
  std::string quoted = "'";
  for (const char c : text) quoted.append(c == '\'' ? 2 : 1, c);
  return quoted + '\'';
}

bool is_spelt_plainly(const Token& token) {
  const bool unicode = token.text.size() > 2 && token.text[1] == '&';
  return !unicode && token.text.find_first_of("\\\r\n") == std::string_view::npos;
}

std::string identifier(const Token& token) {
  std::string name = token.kind == TokenKind::Word ? text::to_lower(token.text) : unquote(token);
  name.resize(std::min(name.size(), kMaxNameLength));
  return name;
}

}  // namespace cistern::sql_tokens
