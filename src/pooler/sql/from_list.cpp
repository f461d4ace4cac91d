#include "pooler/sql/from_list.h"

#include <algorithm>
#include <array>
#include <string_view>
#include <utility>

#include "pooler/sql/tokens.h"

namespace cistern {

bool FromList::see(const Token& previous, const Token& token, const Token& next) {
  const bool at_item = std::exchange(at_item_, false);
  follows_item_ = std::exchange(ends_item_, false);
  if (token.kind == TokenKind::Symbol) see_symbol(token.text[0], at_item);
  at_arguments_ = false;
  if (!sql_tokens::is_name(token)) return false;
  if (next.is('.')) {
    at_item_ = at_item;
    return false;
  }
  if (!previous.is('.') && see_keyword(previous, token, at_item)) return false;
  at_arguments_ = at_item && next.is('(');
  ends_item_ = at_item
                   ? !at_arguments_ && !token.is("not") && !token.is("case")
                   : follows_item_ && sql_tokens::is_any_of(token, {"with", "ordinality", "as"});
  return at_item && !next.is('(');
}

void FromList::see_symbol(char symbol, bool at_item) {
  if (symbol == '(' || symbol == '[') {
    queries_ <<= 1U;
    lists_ = (lists_ << 1U) | (at_item ? 1U : 0U);
    items_ = (items_ << 1U) | (at_item || at_arguments_ ? 1U : 0U);
  } else if (symbol == ')' || symbol == ']') {
    queries_ >>= 1U;
    lists_ >>= 1U;
    ends_item_ = (items_ & 1U) != 0;
    items_ >>= 1U;
  }
  at_item_ = symbol == ',' ? (lists_ & 1U) != 0 : at_item && (symbol == '(' || symbol == '.');
}

bool FromList::see_keyword(const Token& previous, const Token& word, bool at_item) {
  constexpr auto kClauses = std::to_array<std::string_view>(
      {"where", "group", "having", "window", "order", "limit", "offset", "fetch", "for", "into",
       "union", "intersect", "except", "conflict", "returning"});
  constexpr std::uint64_t kHere = 1;
  if (word.is("select") || word.is("perform")) {
    queries_ |= kHere;
    lists_ &= ~kHere;
  } else if (word.is("from") && !previous.is("as")) {
    at_item_ = (queries_ & kHere) != 0 && !previous.is("distinct");
    if (at_item_) lists_ |= kHere;
  } else if (word.is("join")) {
    at_item_ = (lists_ & kHere) != 0;
  } else if (word.is("only") || word.is("lateral")) {
    at_item_ = at_item;
  } else if (at_item ? word.is("with") || word.is("values") || word.is("table")
                     : std::ranges::any_of(kClauses, [&](auto each) { return word.is(each); })) {
    lists_ &= ~kHere;
  } else {
    return false;
  }
  return true;
}

}  // namespace cistern
