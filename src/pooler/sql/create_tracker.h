#pragma once

#include "common/sql_lexer.h"

namespace cistern {

// Finds where a CREATE ends. The server may store its text, and the statements of a rule or of
// BEGIN ATOMIC have semicolons of their own.
class CreateTracker {
 public:
  // Takes each token in turn.
  void see(const Token& token);
  // Whether the last one was part of a CREATE.
  bool is_open() const { return open_; }
  // Whether a semicolon would now be.
  bool is_nested() const { return depth_ > 0 || atomic_; }

 private:
  Token previous_;
  int depth_ = 0;  // of parentheses
  bool open_ = false;
  bool atomic_ = false;
};

}  // namespace cistern
