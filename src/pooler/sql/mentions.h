#pragma once

#include <cstdint>
#include <string>
#include <string_view>

#include "common/sql_lexer.h"
#include "pooler/sql/from_list.h"

namespace cistern {

// The names by which SQL may reach code in its database, without their schemas.
class Mentions {
 public:
  enum class Use : char {
    Call = 'f',
    Read = 'r',
    Write = 'w',   // UPDATE, DELETE or TRUNCATE
    Insert = 'i',  // or any other write that may use the columns' defaults
    Maybe = '?',   // a relation, a type or a function without parentheses; or none of them
    Schema = 's',  // qualifies what is called or inserted into
  };

  bool empty() const { return packed_.empty() && operators_ == 0 && !may_cast_; }
  std::size_t bytes() const { return packed_.size(); }
  void clear() {
    packed_.clear();
    operators_ = 0;
    may_cast_ = false;
  }

  bool operator==(const Mentions&) const = default;

  void add(Use use, const Token& name);
  void add(Use use, std::string_view name);
  void merge(const Mentions& other);

  // The characters of its operators, as bits.
  std::uint32_t operators() const { return operators_; }
  void add_operator(char symbol) { operators_ |= operator_bit(symbol); }
  static std::uint32_t operator_bit(char symbol);
  // Even with no name or operator, it may use a cast between built-in types, as LIMIT does.
  void add_cast() { may_cast_ = true; }

  // Calls `visit(use, name)` for each.
  template <typename Visit>
  void for_each(Visit&& visit) const {
    for (const char* at = packed_.data(); at != packed_.data() + packed_.size();) {
      const std::string_view name(at + 1);
      visit(static_cast<Use>(*at), name);
      at = name.end() + 1;
    }
  }

 private:
  void drop_if_repeated(std::size_t start);

  std::string packed_;  // for each, its Use, its name and a zero
  std::uint32_t operators_ = 0;
  bool may_cast_ = false;
};

// Finds the Mentions among the tokens of one statement after another, by where each name stands.
class MentionFinder {
 public:
  explicit MentionFinder(Mentions& found) : found_(found) {}

  // The next name is used so, whatever stands before it.
  void expect(Mentions::Use use) { expected_ = use; }
  // Takes each token, with the one that follows it. `rest` reads on from after that.
  void see(const Token& token, const Token& next, const SqlLexer& rest);
  // Returns whether the statement that has ended writes.
  bool end_statement();

 private:
  static constexpr auto kNothing = static_cast<Mentions::Use>(0);

  void add_element_type(const Token& name);
  bool is_alias(SqlLexer rest) const;
  void note_cast(const Token& token);
  void see_symbol(const Token& symbol, const Token& next);
  bool see_keyword(const Token& word, const Token& next);

  Mentions& found_;
  FromList from_list_;
  Mentions::Use expected_ = kNothing;
  Token previous_;
  Token qualifier_;
  Token updated_;  // the table of an UPDATE
  int depth_ = 0;  // of parentheses
  bool selects_ = false;
  bool has_from_ = false;
  bool has_cast_ = false;
  bool truncates_ = false;
  bool writes_ = false;
};

}  // namespace cistern
