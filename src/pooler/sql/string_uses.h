#pragma once

#include <absl/container/flat_hash_map.h>

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

#include "common/sql_lexer.h"
#include "pooler/sql/effects.h"

namespace cistern {

// Tells which strings in a body of PL/pgSQL may be run as SQL. A statement is given by its first
// token, which must be one of the body's.
class StringUses {
 public:
  StringUses(std::string_view body, bool standard_strings)
      : body_(body), standard_strings_(standard_strings) {}

  // Whether the statement is an EXECUTE, or may give a variable a value for one.
  bool may_build_sql(const Token& statement);
  // Whether `text`, which that statement makes, looks like a SET or a LOAD with a computed name,
  // but is not run as one by this body. If so, returns its effect::kHands. `is_executed` if an
  // EXECUTE begins with it.
  std::optional<effect::Flags> only_resembles_command(std::string_view text, const Token& statement,
                                                      bool is_executed);

 private:
  enum class Fate : std::uint8_t { Data, Passed, Returned, Executed };  // passed to a function

  struct Survey {
    bool has_open_update = false;  // a string has an UPDATE without its SET
    absl::flat_hash_map<std::string, Fate> names;
  };

  const Survey& survey();
  static Fate fate_by(const Token& verb);
  bool runs_unbuilt_text();
  Fate fate_in(const Token& statement);

  std::string_view body_;
  bool standard_strings_;
  std::optional<bool> executes_;
  std::optional<bool> runs_unbuilt_text_;
  std::optional<Survey> survey_;
};

}  // namespace cistern
