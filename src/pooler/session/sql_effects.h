#pragma once

#include <cstdint>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "pooler/session/sql_text.h"

namespace cistern {

// What a piece of SQL may do to its session. These only say what to ask the server afterwards, so
// a flag too many costs a probe and never a wrong answer.
namespace effect {
constexpr std::uint32_t kNamedSettings = 1 << 0;    // sets some of `settings`
constexpr std::uint32_t kAnySetting = 1 << 1;       // may set or reset others too
constexpr std::uint32_t kStatements = 1 << 2;       // PREPARE or DEALLOCATE of a name
constexpr std::uint32_t kAnyStatement = 1 << 3;     // may deallocate names that it does not state
constexpr std::uint32_t kListsStatements = 1 << 4;  // reads pg_prepared_statements
constexpr std::uint32_t kResetsSession = 1 << 5;  // DEALLOCATE ALL or DISCARD ALL, with its own tag
constexpr std::uint32_t kChannels = 1 << 6;
constexpr std::uint32_t kTempObjects = 1 << 7;
constexpr std::uint32_t kAdvisoryLocks = 1 << 8;
constexpr std::uint32_t kHeldCursors = 1 << 9;
constexpr std::uint32_t kMayUnpin = 1 << 10;
constexpr std::uint32_t kListedFunction = 1 << 11;  // calls one of session_state_functions
constexpr std::uint32_t kOpaque = 1 << 12;          // changes state that no probe can find
constexpr std::uint32_t kAdvancesSequence = 1 << 13;
constexpr std::uint32_t kReadsSequence = 1 << 14;  // currval or lastval
constexpr std::uint32_t kBegins = 1 << 15;
constexpr std::uint32_t kUtility = 1 << 16;         // not a query that the planner sees
constexpr std::uint32_t kAffectsParsing = 1 << 17;  // changes a setting such as DateStyle
constexpr std::uint32_t kHiddenReset = 1 << 18;     // resets a setting in a way that `resets` lacks
constexpr std::uint32_t kAffectsPlans = 1 << 19;    // may change a custom setting, even locally
constexpr std::uint32_t kEnds = 1 << 20;            // may end a transaction, or go back in one

constexpr std::uint32_t kSettings = kNamedSettings | kAnySetting;
constexpr std::uint32_t kPins = kTempObjects | kAdvisoryLocks | kHeldCursors;
constexpr std::uint32_t kProbed = kSettings | kStatements | kChannels | kPins;
}  // namespace effect

struct SqlEffects {
  // A prepared statement that the SQL names.
  struct StatementUse {
    std::string name;
    bool executes;          // or else prepares or deallocates
    bool replaces = false;  // outside a DO block, so later statements run only if it succeeds
  };
  // A top-level RESET or SET TO DEFAULT.
  struct Reset {
    std::string name;  // empty for RESET ALL
    bool local;
    std::size_t end;  // the offset after the statement's last token
  };

  std::uint32_t flags = 0;
  std::vector<std::string> settings;   // in lower case
  std::vector<int> setting_arguments;  // parameters ($1 is 0) that give set_config a name
  std::vector<StatementUse> statements;
  std::vector<Reset> resets;
  std::uint64_t fingerprint = 0;  // only where the SQL may pin

  bool has(std::uint32_t any) const { return (flags & any) != 0; }
  void clear();
  void merge(const SqlEffects& other);  // all but `setting_arguments` and `resets`
  // Notes a name given to set_config.
  void add_set_config(std::string_view name);
};

// Fills `effects` for `sql`, allocating only if the SQL names session state. `functions` are
// lower-case names of functions that change it.
void scan_sql(std::string_view sql, bool standard_strings, std::span<const std::string> functions,
              SqlEffects& effects);

}  // namespace cistern
