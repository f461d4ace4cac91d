#pragma once

#include <optional>
#include <string>
#include <string_view>

#include "common/sql_lexer.h"
#include "pooler/sql/effects.h"

// What particular commands say. A lexer that is passed in reads on from the token after the verb.

namespace cistern {

// The setting of a SET or RESET, in any of its spellings.
struct SettingCommand {
  enum class Target : std::uint8_t {
    None,  // the transaction's own, or the command is not valid
    Named,
    Several,   // ALL, or SESSION CHARACTERISTICS
    Computed,  // its name has escapes, or dynamic SQL completes it
  };
  Target target = Target::None;
  std::string name;  // in lower case
  bool local = false;
  bool to_default = false;
  std::string value;            // only of search_path, the role or the session's user
  bool of_transaction = false;  // SET TRANSACTION, in any spelling

  bool drops_role() const;
};
SettingCommand read_set(SqlLexer rest);
SettingCommand read_reset(SqlLexer rest);

// The language that a DO names, or else plpgsql.
std::string language_of_block(SqlLexer rest);

// What CREATE, ALTER, DROP and their like are about.
struct DdlCommand {
  effect::Flags flags = 0;
  bool runs_code = false;  // now, where others only store theirs
};
DdlCommand read_ddl(const Token& verb, SqlLexer rest);

// The table's name, if `sql` is a CREATE TEMP TABLE that is emptied at each commit.
std::optional<std::string> emptied_temp_table(std::string_view sql);
// Whether `sql` creates a temporary table whose defaults may draw on a sequence.
bool is_temp_table_with_sequence(std::string_view sql);

// The database that `sql` needs nobody else to be connected to, if it is such a command.
std::optional<std::string> database_to_vacate(std::string_view sql);

}  // namespace cistern
