#pragma once

#include <set>
#include <string>

#include "pooler/catalog/knowledge.h"
#include "pooler/sql/dialect.h"

namespace cistern {

// Code that a transaction makes and runs is looked up after it. This is for code that is gone again
// by then: dropped, renamed, replaced or rolled back. Only the text of its CREATE tells what it may
// have done, and since it is not known which of the new code has run, all of it counts.
class TransientCode {
 public:
  // Takes a request that changes the catalog.
  void note(std::string_view sql, const Dialect& dialect);
  void on_command_tag(std::string_view tag) {
    if (!names_.empty()) follow(tag);
  }
  void on_error() { is_gone_ |= is_made_; }
  void clear() {
    if (!names_.empty()) *this = {};
  }

  bool may_be_gone() const { return is_gone_; }
  // There was too much of it to keep.
  bool is_partial() const { return is_partial_; }
  const Mentions& mentions() const { return effects_.mentions; }
  // Adds what it may have left, given what those names reach.
  void add_to(SqlEffects& effects, const Knowledge& known) const;

 private:
  void add(std::string_view definition, bool standard_strings);
  void follow(std::string_view tag);

  SqlEffects effects_;
  std::set<std::string> names_;  // that are defined
  bool is_partial_ = false;
  bool redefines_ = false;
  bool is_made_ = false;
  bool may_have_run_ = false;
  bool is_gone_ = false;
};

}  // namespace cistern
