#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "common/sql_lexer.h"
#include "pooler/sql/dialect.h"

namespace cistern {

// SQL as a list of tokens, runs of which can be replaced. Places before the first token or after
// the last have the End token.
class SqlEditor {
 public:
  SqlEditor(std::string_view sql, const Dialect& dialect);
  SqlEditor(const SqlEditor&) = delete;

  std::size_t size() const { return tokens_.size(); }
  const Token& operator[](std::size_t place) const;
  // Whether the token is this name, with or without quotes.
  bool is_name(std::size_t place, std::string_view lower) const;
  // Where the name at `place` begins, if it has no schema or is in pg_catalog.
  std::optional<std::size_t> built_in_start(std::size_t place) const;
  // The place of the parenthesis that closes the one at `open`.
  std::optional<std::size_t> closing(std::size_t open) const;

  // The text from one token through another, and that before one.
  std::string_view text(std::size_t first, std::size_t last) const;
  std::string_view text_before(std::size_t place) const;

  // Runs must be replaced in order, and not overlap.
  void replace(std::size_t first, std::size_t last, std::string_view with);
  // Puts text before a token. Returns false if something after that has been replaced already.
  bool insert(std::size_t place, std::string_view text);
  // Nothing if nothing was replaced.
  std::optional<std::string> result() const;

 private:
  std::size_t start_of(std::size_t place) const;

  std::string_view sql_;
  std::string storage_;
  std::string_view masked_;
  std::vector<Token> tokens_;
  std::optional<std::string> edited_;
  std::size_t copied_ = 0;
};

}  // namespace cistern
