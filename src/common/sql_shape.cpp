#include "common/sql_shape.h"

#include <absl/strings/str_replace.h>

#include <algorithm>
#include <array>
#include <optional>
#include <utility>

#include "common/absl_text.h"
#include "common/sql_lexer.h"

namespace cistern {
namespace {

struct Piece {
  Token token;
  bool spaced = false;  // white space or a comment came before it

  bool is_value() const { return token.kind == TokenKind::Parameter; }
};

constexpr Token kPlaceholder{TokenKind::Parameter, "?"};
constexpr Token kEllipsis{TokenKind::Symbol, "..."};

bool is_literal(const Token& token) {
  return token.kind == TokenKind::String || token.kind == TokenKind::DollarString ||
         token.kind == TokenKind::Number || token.kind == TokenKind::Parameter;
}

// Whether a minus after this token is a sign and not a subtraction.
bool expects_operand(const Token& last) {
  if (!last) return true;
  if (last.kind == TokenKind::Symbol) return !last.is(')') && !last.is(']');
  return std::ranges::any_of(std::array{"select", "and", "or", "then", "else", "when", "between"},
                             [&](std::string_view word) { return last.is(word); });
}

// A statement's tokens, with a placeholder for each value and no semicolons at the end.
// A copy looks ahead.
class MaskedTokens {
 public:
  explicit MaskedTokens(std::string_view sql) : sql_(sql), lexer_(sql), end_(sql.data()) { take(); }

  const Piece& peek() const { return next_; }
  explicit operator bool() const { return static_cast<bool>(next_.token); }

  Piece take() {
    const Piece taken = next_;
    next_ = read(taken.token);
    return taken;
  }

 private:
  Piece read(const Token& last) {
    if (doubtful_) return last.text == kEllipsis.text ? Piece{} : Piece{kEllipsis, true};
    Token token = lexer_.next();
    const bool spaced = token.text.data() != end_;
    if (token.is(';') && !last.is(';') && only_semicolons_follow()) return {};
    if (token.is('-') && expects_operand(last) &&
        SqlLexer(lexer_).next().kind == TokenKind::Number) {
      token = lexer_.next();
    }
    end_ = token.text.data() + token.text.size();
    // With standard_conforming_strings off, which we cannot see, \' does not end a string. Where
    // the two readings part, the rest may be the inside of a literal.
    doubtful_ = token.kind == TokenKind::String && token.text.contains("\\'") &&
                SqlLexer({token.text.begin(), sql_.end()}, false).next().text != token.text;
    return {is_literal(token) ? kPlaceholder : token, spaced};
  }

  bool only_semicolons_follow() const {
    SqlLexer ahead = lexer_;
    Token token = ahead.next();
    while (token.is(';')) token = ahead.next();
    return !token;
  }

  std::string_view sql_;
  SqlLexer lexer_;
  const char* end_;  // of the last token read
  Piece next_;
  bool doubtful_ = false;
};

// Skips a run of values and commas if it fills its brackets, and says whether it did.
bool skip_value_list(MaskedTokens& tokens) {
  MaskedTokens ahead = tokens;
  bool any = false;
  for (; ahead.peek().is_value() || ahead.peek().token.is(','); ahead.take()) any = true;
  if (!any) return false;
  if (!ahead.peek().token.is(')') && !ahead.peek().token.is(']')) {
    ahead.take();  // a text that was cut may end in the start of a value
    if (ahead) return false;
  }
  tokens = ahead;
  return true;
}

// Takes the parenthesized group that comes next, or all that is left if it never closes.
void take_group(MaskedTokens& tokens, auto&& emit) {
  for (int depth = 0; tokens;) {
    const Piece piece = tokens.take();
    emit(piece);
    depth += piece.token.is('(') - piece.token.is(')');
    if (depth == 0) return;
  }
}

void skip_further_rows(MaskedTokens& tokens) {
  while (tokens.peek().token.is(',')) {
    MaskedTokens ahead = tokens;
    ahead.take();
    if (ahead && !ahead.peek().token.is('(')) return;
    take_group(ahead, [](const Piece&) {});
    tokens = ahead;
  }
}

// Takes the start of what follows SET. A custom setting's value is data even if it is written as a
// name.
void take_setting(MaskedTokens& tokens, auto&& emit) {
  const auto is_at_name = [&] {
    const TokenKind kind = tokens.peek().token.kind;
    return kind == TokenKind::Word || kind == TokenKind::QuotedName;
  };
  bool is_custom = false;
  while ((is_at_name() && !tokens.peek().token.is("to")) || tokens.peek().token.is('.')) {
    is_custom |= tokens.peek().token.text.contains('.');
    emit(tokens.take());
  }
  if (!is_custom || !(tokens.peek().token.is('=') || tokens.peek().token.is("to"))) return;
  emit(tokens.take());
  if (is_at_name() && !tokens.peek().token.is("default"))
    emit(Piece{kPlaceholder, tokens.take().spaced});
}

void walk_tokens(std::string_view sql, auto&& emit) {
  bool opens = true;  // a statement
  for (MaskedTokens tokens(sql); tokens;) {
    const Piece piece = tokens.take();
    emit(piece);
    if (std::exchange(opens, piece.token.is(';')) && piece.token.is("set"))
      take_setting(tokens, emit);
    const Token& next = tokens.peek().token;
    if ((next.is('(') && piece.token.is("in")) || (next.is('[') && piece.token.is("array"))) {
      emit(tokens.take());
      if (skip_value_list(tokens)) emit(Piece{kEllipsis});
    } else if (next.is('(') && piece.token.is("values")) {
      take_group(tokens, emit);
      skip_further_rows(tokens);
    }
  }
}

// The code of a DO block. In another language, we could not tell literals and comments from it.
std::optional<std::string> plpgsql_body(std::string_view sql) {
  if (sql.empty() || (sql[0] | 0x20) == 's') return std::nullopt;  // spares most a first token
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

// Calls `emit` with each piece of the statement's shape.
void walk_shape(std::string_view sql, auto&& emit) {
  const auto body = plpgsql_body(sql);
  if (!body) return walk_tokens(sql, emit);
  constexpr Token kQuote{TokenKind::Symbol, "$$"};
  emit(Piece{{TokenKind::Word, "DO"}});
  emit(Piece{kQuote, true});
  bool first = true;
  walk_tokens(*body, [&](const Piece& piece) {
    emit(Piece{piece.token, std::exchange(first, false) || piece.spaced});
  });
  emit(Piece{kQuote, true});
}

}  // namespace

std::string normalize_sql(std::string_view sql) {
  std::string text;
  walk_shape(sql, [&](const Piece& piece) {
    if (piece.spaced && !text.empty()) text += ' ';
    text += piece.token.text;
  });
  return text;
}

std::uint64_t fingerprint_sql(std::string_view sql) {
  std::uint64_t hash = 0xcbf29ce484222325;  // FNV-1a
  const auto mix = [&](unsigned char c) { hash = (hash ^ c) * 0x100000001b3; };
  walk_shape(sql, [&](const Piece& piece) {
    if (piece.token.kind != TokenKind::Word)
      return (void)std::ranges::for_each(piece.token.text, mix);
    for (const char c : piece.token.text) mix(c >= 'A' && c <= 'Z' ? c | 0x20 : c);
    mix(' ');
  });
  return hash;
}

}  // namespace cistern
