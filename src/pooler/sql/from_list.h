#pragma once

#include <cstdint>

#include "common/sql_lexer.h"

namespace cistern {

// Follows the FROM lists of a statement's queries, to tell their relations from other names.
class FromList {
 public:
  // Takes each token, with those around it. Returns whether it names a relation of such a list.
  bool see(const Token& previous, const Token& token, const Token& next);
  // Whether that token follows one of a list's items, as an alias does.
  bool follows_item() const { return follows_item_; }

 private:
  void see_symbol(char symbol, bool at_item);
  // Returns whether the word is one that shapes a query.
  bool see_keyword(const Token& previous, const Token& word, bool at_item);

  // A bit for each open bracket, the lowest for the innermost.
  std::uint64_t queries_ = 0;  // a SELECT has begun there
  std::uint64_t lists_ = 0;    // and its FROM list has not ended
  std::uint64_t items_ = 0;    // the bracket is an item, or has the arguments of one
  bool at_item_ = false;       // the next token begins one of a list's items
  bool at_arguments_ = false;  // the last one named a function that is an item
  bool ends_item_ = false;     // the last one ended an item
  bool follows_item_ = false;
};

}  // namespace cistern
