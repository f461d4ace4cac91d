#include "insights/collect/normalize.h"

#include <absl/strings/str_replace.h>

#include <algorithm>
#include <array>
#include <optional>
#include <span>
#include <vector>

#include "common/sql_lexer.h"
#include "insights/text/encoding.h"
#include "insights/text/escape.h"
#include "insights/text/views.h"

namespace cistern::insights {
namespace {

struct Piece {
  Token token;
  bool spaced = false;  // white space or a comment came before it

  bool is_value() const { return token.kind == TokenKind::Parameter; }
};

constexpr Token kPlaceholder{TokenKind::Parameter, "?"};
constexpr Token kEllipsis{TokenKind::Word, "..."};

bool is_literal(const Token& token) {
  return token.kind == TokenKind::String || token.kind == TokenKind::DollarString ||
         token.kind == TokenKind::Number || token.kind == TokenKind::Parameter;
}

// Whether a minus after these pieces is a sign and not a subtraction.
bool expects_operand(std::span<const Piece> before) {
  if (before.empty()) return true;
  const Token& last = before.back().token;
  if (last.kind == TokenKind::Symbol) return !last.is(')') && !last.is(']');
  return std::ranges::any_of(std::array{"select", "and", "or", "then", "else", "when", "between"},
                             [&](std::string_view word) { return last.is(word); });
}

std::vector<Piece> mask_literals(std::string_view sql) {
  std::vector<Piece> pieces;
  SqlLexer lexer(sql);
  const char* previous_end = sql.data();
  while (const Token token = lexer.next()) {
    Piece piece{is_literal(token) ? kPlaceholder : token, token.text.data() != previous_end};
    previous_end = token.text.data() + token.text.size();
    if (token.kind == TokenKind::Number && !pieces.empty() && pieces.back().token.is('-') &&
        expects_operand(std::span(pieces).first(pieces.size() - 1))) {
      piece.spaced = pieces.back().spaced;
      pieces.pop_back();
    }
    pieces.push_back(piece);
    // With standard_conforming_strings off, which we cannot see, \' does not end a string. Where
    // the two readings part, the rest may be the inside of a literal.
    if (token.kind == TokenKind::String && token.text.contains("\\'") &&
        SqlLexer({token.text.begin(), sql.end()}, false).next().text.size() != token.text.size()) {
      pieces.push_back({kEllipsis, true});
      break;
    }
  }
  while (!pieces.empty() && pieces.back().token.is(';')) pieces.pop_back();
  return pieces;
}

// The length of the run of values and commas that starts `pieces`, if it fills its brackets.
std::size_t value_list_length(std::span<const Piece> pieces) {
  const auto end = std::ranges::find_if(
      pieces, [](const Piece& piece) { return !piece.is_value() && !piece.token.is(','); });
  const bool closed = end == pieces.end() || end->token.is(')') || end->token.is(']');
  return closed ? end - pieces.begin() : 0;
}

// The length of the parenthesized group that starts `pieces`, or all of them if it never closes.
std::size_t group_length(std::span<const Piece> pieces) {
  int depth = 0;
  for (std::size_t i = 0; i < pieces.size(); ++i) {
    depth += pieces[i].token.is('(') - pieces[i].token.is(')');
    if (depth == 0) return i + 1;
  }
  return pieces.size();
}

// The code of a DO block. In another language, we could not tell literals and comments from it.
std::optional<std::string> plpgsql_body(std::string_view sql) {
  SqlLexer lexer(sql);
  if (!lexer.next().is("do")) return std::nullopt;
  std::optional<std::string> body;
  for (Token token = lexer.next(); token; token = lexer.next()) {
    std::string_view text = token.text;
    if (token.is("language")) {
      const Token name = lexer.next();
      if (!name.is("plpgsql") && name.text != "'plpgsql'") return std::nullopt;
    } else if (token.kind == TokenKind::DollarString && !body) {
      const std::string_view tag = text.substr(0, text.find('$', 1) + 1);
      text.remove_prefix(tag.size());
      body = text.substr(0, text.find(tag));
    } else if (text.starts_with('\'') && text.size() > 1 && !body) {
      body = absl::StrReplaceAll(to_absl(text.substr(1, text.size() - 2)), {{"''", "'"}});
    } else if (!token.is(';')) {
      return std::nullopt;
    }
  }
  // The name of another language may have been cut off the end.
  const Token first = body ? SqlLexer(*body).next() : Token{};
  return first.is("begin") || first.is("declare") || first.is('<') ? body : std::nullopt;
}

std::string normalize_tokens(std::string_view sql) {
  const std::vector<Piece> pieces = mask_literals(sql);
  std::span<const Piece> rest = pieces;
  std::string text;
  const auto copy = [&](std::size_t count) {
    for (const Piece& piece : rest.first(count)) {
      if (piece.spaced && !text.empty()) text += ' ';
      text += piece.token.text;
    }
    rest = rest.subspan(count);
  };
  const auto starts = [&](std::string_view word, char bracket) {
    return rest.size() > 2 && rest[0].token.is(word) && rest[1].token.is(bracket);
  };
  while (!rest.empty()) {
    if (starts("in", '(') || starts("array", '[')) {
      copy(2);
      const std::size_t length = value_list_length(rest);
      if (length > 0) text += kEllipsis.text;
      rest = rest.subspan(length);
    } else if (starts("values", '(')) {
      copy(1 + group_length(rest.subspan(1)));
      while (rest.size() > 1 && rest[0].token.is(',') && rest[1].token.is('(')) {
        rest = rest.subspan(1 + group_length(rest.subspan(1)));
      }
    } else {
      copy(1);
    }
  }
  return text;
}

}  // namespace

std::string normalize_sql(std::string_view sql) {
  const auto body = plpgsql_body(sql);
  return body ? "DO $$ " + normalize_tokens(*body) + " $$" : normalize_tokens(sql);
}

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
