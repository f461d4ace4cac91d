#pragma once

#include <string>
#include <string_view>

#include "pooler/sql/dialect.h"
#include "pooler/sql/effects.h"

namespace cistern {

// Scans SQL that is too long to hold, piece by piece as it passes.
class LongSql {
 public:
  LongSql() = default;
  explicit LongSql(const Dialect& dialect) : dialect_(dialect) {}

  // Takes the next bytes. Those after a zero byte are not SQL.
  void feed(std::string_view bytes);
  // The effects of all of it. Settings and statements that it makes are too large to carry, and
  // code that is too long to read may do anything, so those are kUntraceable.
  SqlEffects finish();

 private:
  void scan_whole_tokens();
  void scan(std::string_view piece);
  void shorten(const Token& last, std::size_t offset);
  void shorten_gap(std::size_t start);

  Dialect dialect_;
  std::string held_;  // begins at a token, and is masked up to `masked_`
  std::size_t masked_ = 0;
  std::size_t kept_ = 0;  // its size after the last scan
  SqlEffects effects_;
  bool mid_statement_ = false;  // `held_` continues a statement
  bool in_block_ = false;       // which is a DO
  bool ended_ = false;
};

}  // namespace cistern
