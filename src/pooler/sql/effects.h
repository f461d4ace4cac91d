#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "pooler/sql/mentions.h"

namespace cistern {

// What a piece of SQL may do to its session. Most only say what to ask the server afterwards, so a
// flag too many costs a probe and never a wrong answer. Those in kLasting pin, and need evidence.
namespace effect {
using Flags = std::uint64_t;

constexpr Flags kNamedSettings = 1ULL << 0;    // sets what its Fact::Sets name
constexpr Flags kAnySetting = 1ULL << 1;       // may set or reset others too
constexpr Flags kStatements = 1ULL << 2;       // PREPARE or DEALLOCATE of a name
constexpr Flags kAnyStatement = 1ULL << 3;     // may deallocate names that it does not state
constexpr Flags kListsStatements = 1ULL << 4;  // reads pg_prepared_statements
constexpr Flags kResetsSession = 1ULL << 5;    // DEALLOCATE ALL or DISCARD ALL, with its own tag
constexpr Flags kChannels = 1ULL << 6;
constexpr Flags kTempObjects = 1ULL << 7;
constexpr Flags kAdvisoryLocks = 1ULL << 8;
constexpr Flags kHeldCursors = 1ULL << 9;
constexpr Flags kMayUnpin = 1ULL << 10;
constexpr Flags kPrivateState = 1ULL << 11;  // calls a function that keeps state of its own
constexpr Flags kUntraceable = 1ULL << 12;   // changes state that no probe can find
constexpr Flags kHiddenLoad = 1ULL << 13;    // a LOAD that has no command tag or no plain name
constexpr Flags kBegins = 1ULL << 14;
constexpr Flags kEnds = 1ULL << 15;            // may end a transaction, or go back in one
constexpr Flags kUtility = 1ULL << 16;         // not a query that the planner sees
constexpr Flags kAffectsParsing = 1ULL << 17;  // changes a setting such as DateStyle
constexpr Flags kAffectsLexing = 1ULL << 18;   // changes the encoding, or what a backslash means
constexpr Flags kAffectsPlans = 1ULL << 19;    // changes a custom setting or the role, even locally
constexpr Flags kHiddenReset = 1ULL << 20;     // resets a setting in a way that `resets` lacks

constexpr Flags kAdvancesSequence = 1ULL << 21;   // one that a Fact::Sequence names
constexpr Flags kAnySequence = 1ULL << 22;        // may advance others, or forget their values
constexpr Flags kCachedSequence = 1ULL << 23;     // one of them has a CACHE above 1
constexpr Flags kReadsSequence = 1ULL << 24;      // currval or lastval, in the text at hand
constexpr Flags kCodeReadsSequence = 1ULL << 25;  // the same, where the text cannot be changed
constexpr Flags kReadsOldSequence = 1ULL << 26;   // and before it has inserted anything itself

constexpr Flags kRunsCode = 1ULL << 27;      // may reach users' code, which can be replaced
constexpr Flags kRunsFunction = 1ULL << 28;  // reaches a function that may keep its plans
constexpr Flags kDynamicSql = 1ULL << 29;    // runs SQL that is made as it goes
constexpr Flags kReadsSession = 1ULL << 30;  // reads a setting or the current user
constexpr Flags kFoldsSession = 1ULL << 31;  // a plan may keep that, the time or a table's data
constexpr Flags kChangesCatalog = 1ULL << 32;
constexpr Flags kChangesAccess = 1ULL << 33;    // who may log in, or with which defaults
constexpr Flags kShapesTemp = 1ULL << 34;       // DDL that a Fact::TempTable does not describe
constexpr Flags kNeedsFreshTemp = 1ULL << 35;   // sets temp_buffers
constexpr Flags kNamesProcess = 1ULL << 36;     // pg_backend_pid, or a signal to a process
constexpr Flags kAffectsDatabase = 1ULL << 37;  // creates, drops, copies, renames or moves one

constexpr Flags kReadsCurrval = 1ULL << 38;  // its kReadsSequence is not only lastval
constexpr Flags kRunsView = 1ULL << 39;      // reaches a view or a policy
constexpr Flags kAnnotates = 1ULL << 44;     // may give a table statistics, a comment or privileges
constexpr Flags kMovesNames = 1ULL << 45;    // changes search_path or the role, even locally
constexpr Flags kBindsTypes = 1ULL << 46;    // a function keeps types that differ by search_path
constexpr Flags kReachesForeign = 1ULL << 47;  // a foreign table, which has a session of its own
// Its kBindsTypes differ in a schema of a role's name.
constexpr Flags kBindsRolesTypes = 1ULL << 48;
// Its dynamic SQL calls a function, or executes a statement, whose name it puts in as it goes.
constexpr Flags kComputesName = 1ULL << 49;
// It calls setval, after which a new session has no older numbers.
constexpr Flags kSetsSequence = 1ULL << 50;
// It passes on a string that would have kHiddenLoad, or kUntraceable, if the function that gets it
// ran it as SQL. Its callers do not inherit these.
constexpr Flags kHandsLoad = 1ULL << 51;
constexpr Flags kHandsSetting = 1ULL << 52;
constexpr Flags kHands = kHandsLoad | kHandsSetting;
constexpr Flags kLinks = 1ULL << 53;  // opens or closes a connection of dblink
// One of its names has kReadsOldSequence by lastval alone, and draws no number.
constexpr Flags kNeedsLastval = 1ULL << 55;
constexpr Flags kComputesStatement = 1ULL << 56;  // its kComputesName is a statement's
// A function sets locally, or reads, a setting whose name is in a variable, and so may be an
// argument. Its callers do not inherit these.
constexpr Flags kDefinesArgument = 1ULL << 57;
constexpr Flags kReadsArgument = 1ULL << 58;
constexpr Flags kComputesSetting = 1ULL << 54;  // either, with a name that is no constant
// LOCK or SET TRANSACTION, which must come before its transaction's first query.
constexpr Flags kPrecedesSnapshot = 1ULL << 59;
constexpr Flags kDropsRole = 1ULL << 60;  // SET ROLE NONE
constexpr Flags kTakesSetting = kDefinesArgument | kReadsArgument | kComputesSetting;

// These decide only where a request runs, and whether it may run again; see reading.h. No
// SqlEffects has them.
constexpr Flags kWrites = 1ULL << 40;       // or locks, or has an effect outside the database
constexpr Flags kHostBound = 1ULL << 41;    // a standby would give another answer, or none
constexpr Flags kSetsLocally = 1ULL << 42;  // changes a setting, for its transaction at least
constexpr Flags kWaits = 1ULL << 43;        // on purpose, so no other read may queue behind it
constexpr Flags kOfReads = kWrites | kHostBound | kSetsLocally | kWaits;

constexpr Flags kSettings = kNamedSettings | kAnySetting;
constexpr Flags kPins = kTempObjects | kAdvisoryLocks | kHeldCursors | kLinks;
constexpr Flags kProbed = kSettings | kStatements | kChannels | kPins;
constexpr Flags kLasting = kPrivateState | kUntraceable | kHiddenLoad;
constexpr Flags kSequences = kAdvancesSequence | kAnySequence;
// What any transaction may do without leaving the pooler something to follow.
constexpr Flags kOrdinary = kBegins | kEnds | kUtility | kRunsCode | kRunsFunction | kRunsView |
                            kReadsSession | kTakesSetting | kPrecedesSnapshot;
// What is assumed of code that cannot be read.
constexpr Flags kOpaque = (kProbed & ~kLinks) | kMayUnpin | kAnySequence | kRunsCode |
                          kRunsFunction | kDynamicSql | kReadsSession | kAffectsPlans;

// What code does by calling a function, besides what that function does.
constexpr Flags of_handing(Flags caller, Flags callee) {
  if ((callee & kDynamicSql) == 0) return 0;
  return ((caller & kHandsLoad) != 0 ? kHiddenLoad : 0) |
         ((caller & kHandsSetting) != 0 ? kUntraceable : 0);
}
}  // namespace effect

// Something that SQL names, and what it does with it.
struct Fact {
  enum class Kind : std::uint8_t {
    Sets,     // a setting, for the session; in lower case, like the next four
    MaySet,   // a custom setting that dynamic SQL could set, for all that is known
    Defines,  // a custom setting, for a transaction, after which it is empty and not undefined
    Reads,  // a custom setting, in a way that tells undefined from empty; or $1 for that parameter
    ReadsFirst,     // the same, and then sets it
    Resets,         // a setting, as its effect::kHiddenReset; empty for any
    ResetsLocally,  // the same, for a transaction
    Path,           // gives search_path "=value", that of a parameter's number, or if empty, any
    Role,           // likewise for the role or the session's user
    Library,        // that it loads
    Sequence,       // that it advances, as the text of a regclass
    TempTable,      // the CREATE statement of one that is emptied at each commit
    Executes,       // a prepared statement, from inside a function; likewise the next
    Prepares,
    Traced,  // a function whose effect::kUntraceable these calls of it do not have
  };
  Kind kind;
  bool indirect = false;  // it happens in code, perhaps not at all
  std::string text;

  auto operator<=>(const Fact&) const = default;
};

// The function or relation at the end of a chain of calls that leaves state of these kinds.
struct Culprit {
  effect::Flags kinds;
  std::string name;
  bool operator==(const Culprit&) const = default;
};

struct SqlEffects {
  // A prepared statement that the SQL names.
  struct StatementUse {
    std::string name;
    bool executes;          // or else prepares or deallocates
    bool replaces = false;  // outside a DO block, so later statements run only if it succeeds
    bool operator==(const StatementUse&) const = default;
  };
  // A top-level RESET or SET TO DEFAULT.
  struct Reset {
    std::string name;  // empty for RESET ALL
    bool local;
    std::size_t end;      // the offset after the statement's last token
    std::size_t ordinal;  // among the statements that `set_commands` counts, from 1
    bool operator==(const Reset&) const = default;
  };

  // A call of set_config whose name is a parameter.
  struct SettingArgument {
    int number;  // 1 for $1
    bool local;
    std::string choice;  // its value, as Fact::Path has it
    bool operator==(const SettingArgument&) const = default;
  };

  effect::Flags flags = 0;
  Mentions mentions;
  std::vector<Fact> facts;
  std::vector<SettingArgument> setting_arguments;
  std::vector<StatementUse> statements;
  std::vector<Reset> resets;
  std::size_t set_commands = 0;  // statements whose command tag is SET or RESET
  std::vector<Culprit> culprits;

  bool operator==(const SqlEffects&) const = default;
  bool has(effect::Flags any) const { return (flags & any) != 0; }
  bool has(Fact::Kind kind, std::string_view text) const;
  // The one that is surest to leave any of that; null if no code does.
  const Culprit* culprit_of(effect::Flags any) const;
  void clear();
  void add(Fact fact);
  void merge(const SqlEffects& other);  // all but `setting_arguments` and the SET commands
  // Notes that a setting is set, for the session or `local`ly, and what follows from that.
  void add_setting(std::string name, bool local, bool indirect);
  // The same for a name given to set_config, which may be any text.
  void add_set_config(std::string_view name, bool local, bool indirect);
  // Adds a Fact::Path or Fact::Role with this text, if the setting is one of those.
  void add_choice(std::string_view setting, std::string text);

  // Calls `visit(text)` for each fact of a kind.
  template <typename Visit>
  void for_each(Fact::Kind kind, Visit&& visit) const {
    for (const Fact& fact : facts) {
      if (fact.kind == kind) visit(fact.text);
    }
  }
};

// What follows from changing a setting, even for one transaction.
effect::Flags effect_of_setting(std::string_view name);
// Whether the setting decides how constants in SQL are read.
bool reads_constants(std::string_view name);

}  // namespace cistern
