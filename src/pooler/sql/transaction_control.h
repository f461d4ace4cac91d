#pragma once

#include <cstdint>
#include <string_view>

namespace cistern {

// Removes and returns the first statement of `sql`, without its semicolon. What is left is empty
// unless it has another.
std::string_view take_statement(std::string_view& sql, bool standard_strings);

// What a statement does to its transaction, by its first words.
enum class Control : std::uint8_t {
  Query,  // SELECT, WITH, VALUES, TABLE, or nothing at all
  Begin,
  BeginReadOnly,  // and at no higher level than READ COMMITTED, as far as it says
  Commit,
  Rollback,
  RollbackTo,
  Savepoint,  // or RELEASE
  SetLocal,   // of anything but the transaction's own modes and the pooler's settings
  Setting,    // any other SET, or RESET, SHOW or DEALLOCATE
  Other,
};
Control control_in(std::string_view statement);

// Whether `sql` is nothing but a BEGIN that every server can parse, spelt as drivers do.
bool is_plain_begin(std::string_view sql);
// Whether it is that word in any letter case, with at most a semicolon.
bool is_lone_word(std::string_view sql, std::string_view word);

}  // namespace cistern
