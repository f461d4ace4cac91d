#include "pooler/sql/mentions.h"

#include <absl/strings/ascii.h>

#include <array>
#include <utility>

#include "pooler/sql/text.h"
#include "pooler/sql/tokens.h"

namespace cistern {

using enum Mentions::Use;

namespace {

// The characters of the operators that a keyword may stand for, with or without NOT.
std::string_view operators_behind(const Token& word) {
  switch (word.text.size()) {
    case 2: return word.is("in") ? "=<>" : "";
    case 4: return word.is("like") ? "!~" : word.is("case") ? "=" : "";
    case 5: return word.is("ilike") ? "!~*" : word.is("using") ? "=" : "";
    case 6: return word.is("nullif") ? "=" : "";
    case 7:
      return word.is("similar") ? "!~" : word.is("between") || word.is("natural") ? "=<>" : "";
    case 8: return word.is("distinct") ? "=" : "";
    default: return "";
  }
}

// Reads names and commas through the closing parenthesis.
bool skip_column_names(SqlLexer& rest) {
  while (sql_tokens::is_name(rest.next())) {
    const Token after = rest.next();
    if (!after.is(',')) return after.is(')');
  }
  return false;
}

// Whether `AS (query)` follows. A call in FROM may have `AS (column type)`.
bool defines_query(SqlLexer rest) {
  if (!rest.next().is("as")) return false;
  Token open = rest.next();
  if (open.is("not")) open = rest.next();
  if (open.is("materialized")) open = rest.next();
  if (!open.is('(')) return false;
  const Token verb = rest.next();
  const Token second = rest.next();
  return verb.is('(') || sql_tokens::is_any_of(verb, {"select", "with", "table"}) ||
         second.is('(') || sql_tokens::is_any_of(second, {"into", "from"}) ||
         (verb.is("update") && rest.next().is("set"));
}

}  // namespace

void Mentions::add(Use use, const Token& name) {
  if (name.kind != TokenKind::Word) return add(use, sql_tokens::identifier(name));
  const std::size_t start = packed_.size();
  const std::string_view text = name.text.substr(0, kMaxNameLength);
  packed_.resize(start + text.size() + 2);
  char* out = &packed_[start];
  *out++ = static_cast<char>(use);
  for (const char c : text) *out++ = absl::ascii_tolower(c);
  drop_if_repeated(start);
}

void Mentions::add(Use use, std::string_view name) {
  const std::size_t start = packed_.size();
  packed_.append(1, static_cast<char>(use)).append(name.substr(0, name.find('\0'))).append(1, '\0');
  drop_if_repeated(start);
}

// Looking only a little way back keeps a long statement's scan linear.
void Mentions::drop_if_repeated(std::size_t start) {
  constexpr std::size_t kLookBack = 2048;
  if (start == 0) return;
  const std::string_view all = packed_;
  const std::size_t from = start - std::min(start, kLookBack);
  const bool repeated = all.starts_with(all.substr(start)) ||
                        all.substr(from, start - from).contains(all.substr(start - 1));
  if (repeated) packed_.resize(start);
}

void Mentions::merge(const Mentions& other) {
  other.for_each([this](Use use, std::string_view name) { add(use, name); });
  operators_ |= other.operators_;
  may_cast_ |= other.may_cast_;
}

std::uint32_t Mentions::operator_bit(char symbol) {
  static constexpr auto kBits = [] {
    std::array<std::uint32_t, 256> bits{};
    std::uint32_t bit = 1;
    for (const char c : std::string_view("+-*/<>=~!@#%^&|`?"))
      bits[c] = std::exchange(bit, bit * 2);
    return bits;
  }();
  return kBits[static_cast<unsigned char>(symbol)];
}

void MentionFinder::see(const Token& token, const Token& next, const SqlLexer& rest) {
  if (from_list_.see(previous_, token, next)) expected_ = Read;
  if (found_.empty()) note_cast(token);
  if (token.kind == TokenKind::Symbol) {
    see_symbol(token, next);
  } else if (!sql_tokens::is_name(token)) {
    expected_ = kNothing;
  } else if (next.is('.')) {
    qualifier_ = token;
  } else if (const bool qualified = previous_.is('.'); qualified || !see_keyword(token, next)) {
    Mentions::Use use = std::exchange(expected_, kNothing);
    // In a list of a record's columns, a type follows each name.
    if (use == Maybe && depth_ > 0 &&
        (previous_.is('(') || previous_.is(',') || previous_.is("columns")))
      expected_ = Maybe;
    if (use == Write) updated_ = token;
    if (use == Write || use == Insert) {
      writes_ = true;
    } else if (next.is('(')) {
      use = is_alias(rest) ? kNothing : Call;
    } else if (use == kNothing && (qualified || sql_tokens::is_string(next))) {
      use = Maybe;
    }
    if (use != kNothing) found_.add(use, token);
    if (use == Maybe || use == Call) add_element_type(token);
    if (qualified && qualifier_ && (use == Call || use == Insert)) found_.add(Schema, qualifier_);
    qualifier_ = {};
  }
  previous_ = token;
}

// Whether the name before a parenthesis is given to a relation there, along with its columns'
// names.
bool MentionFinder::is_alias(SqlLexer rest) const {
  const bool is_sure =
      from_list_.follows_item() || previous_.is("with") || (previous_.is("as") && !has_cast_);
  if (!is_sure && !previous_.is(',') && !previous_.is("recursive")) return false;
  return skip_column_names(rest) && (is_sure || defines_query(rest));
}

// Only a list of constants with their labels is sure to need none.
void MentionFinder::note_cast(const Token& token) {
  if (token.kind != TokenKind::Word) {
    if (token.is('[')) found_.add_cast();
  } else if (token.is("select")) {
    selects_ = true;
  } else if (token.is("values") || (selects_ && !token.is("as") && !previous_.is("as"))) {
    found_.add_cast();
  }
}

// The type `_d` is an array of `d`.
void MentionFinder::add_element_type(const Token& name) {
  if (!name.text.starts_with('_') && !name.text.starts_with("\"_")) return;
  found_.add(Maybe, std::string_view(sql_tokens::identifier(name)).substr(1));
}

void MentionFinder::see_symbol(const Token& symbol, const Token& next) {
  depth_ += static_cast<int>(symbol.is('(')) - static_cast<int>(symbol.is(')'));
  switch (symbol.text[0]) {
    case '.': return;
    case ',': expected_ = truncates_ ? Write : has_from_ ? Maybe : kNothing; return;
    case '(':
      // `UPDATE ONLY (t)` and `FROM (a JOIN b)` are valid.
      if (!previous_.is("only")) expected_ = has_from_ ? Maybe : kNothing;
      return;
    case ':': expected_ = next.is(':') || previous_.is(':') ? Maybe : kNothing; return;
    case '!':  // != is another spelling of <>
      found_.add_operator('<');
      found_.add_operator('>');
      [[fallthrough]];
    default: found_.add_operator(symbol.text[0]); expected_ = kNothing;
  }
}

// Returns whether the word is a keyword here, and so names nothing.
bool MentionFinder::see_keyword(const Token& word, const Token& next) {
  if (word.kind != TokenKind::Word) return false;
  for (const char symbol : operators_behind(word)) found_.add_operator(symbol);
  const auto lead = [this](Mentions::Use use) {
    expected_ = use;
    return true;
  };
  const auto lead_to_relation = [&](Mentions::Use use) {
    has_from_ = true;
    return lead(use);
  };
  switch (word.text.size()) {
    case 2:
      if (word.is("as")) return lead(has_cast_ ? Maybe : kNothing);
      return (word.is("in") || word.is("on") || word.is("or")) && lead(kNothing);
    case 3: return (word.is("and") || word.is("not") || word.is("any")) && lead(kNothing);
    case 4:
      if (word.is("from")) return lead_to_relation(previous_.is("delete") ? Write : Read);
      if (word.is("join")) {
        if (next.is('(')) found_.add(Call, word);  // which is also a good name for a function
        return lead_to_relation(Read);
      }
      if (word.is("only")) return true;
      if (word.is("cast")) return has_cast_ = true;
      if (word.is("into")) {
        return lead(previous_.is("insert") || previous_.is("merge") ? Insert : kNothing);
      }
      return false;
    case 5:
      if (word.is("table")) return truncates_ || lead(Read);
      if (word.is("using")) return lead_to_relation(Maybe);
      return word.is("where") && lead(kNothing);
    case 6:
      if (word.is("update") && !next.is('(')) {
        const bool locks = previous_.is("for") || previous_.is("key");
        return expected_ != Read && expected_ != Write && expected_ != Insert &&
               lead(locks || next.is("set") ? kNothing : Write);
      }
      return (word.is("select") || (word.is("values") && expected_ != Insert && next.is('('))) &&
             lead(kNothing);
    case 7:
      if (word.is("default") && updated_) found_.add(Insert, updated_);
      if (word.is("columns") && expected_ == kNothing && !next.is('(')) return lead(Maybe);
      return word.is("lateral");
    case 8:
      if (!word.is("truncate") || expected_ != kNothing || next.is('(')) return false;
      truncates_ = true;
      return lead(Write);
    case 9: return word.is("returning") && depth_ > 0 && lead(Maybe);  // a type, in SQL/JSON
    case 12: has_cast_ |= word.is("xmlserialize"); return false;
    default: return false;
  }
}

bool MentionFinder::end_statement() {
  expected_ = kNothing;
  previous_ = qualifier_ = updated_ = {};
  from_list_ = {};
  depth_ = 0;
  selects_ = has_from_ = has_cast_ = truncates_ = false;
  return std::exchange(writes_, false);
}

}  // namespace cistern
