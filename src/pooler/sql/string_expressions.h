#pragma once

#include <absl/container/flat_hash_set.h>

#include <span>
#include <string>
#include <string_view>

#include "common/sql_lexer.h"

namespace cistern {

// Works out the text that a body of code makes of its strings by `||`, format and concat. A %
// stands for each part that is not known.
class StringExpressions {
 public:
  // `budget` is of tokens to read and bytes to put in. One serves a text and all that is made of
  // it, which keeps the work linear.
  explicit StringExpressions(std::size_t& budget) : budget_(budget) {}
  static std::size_t budget_for(std::string_view text) { return 16 * text.size(); }

  static bool begins_at(const Token& token, const Token& next);
  // Whether the token went into an expression that has been read.
  bool has_read(const Token& token) const { return read_.contains(token.text.begin()); }
  // Reads the expression that begins at `first`, after which `rest` reads on.
  std::string read(const Token& first, const SqlLexer& rest);

 private:
  struct Part {
    std::string text = "%";
    bool is_constant = false;
  };

  void advance();
  void mark();
  Part joined(int depth);
  Part operand(int depth);
  Part call(int depth);
  void skip_operand(bool marks, bool in_call);
  std::string formatted(std::string_view pattern, std::span<const Part> arguments);

  SqlLexer rest_{""};
  Token token_;
  absl::flat_hash_set<const char*> read_;
  std::size_t& budget_;
};

}  // namespace cistern
