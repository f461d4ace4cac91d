#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "pooler/session/parameters.h"
#include "pooler/sql/effects.h"

// The SQL that reads a session's state. It calls the functions behind PostgreSQL's views, as
// operators revoke the views far more often.

namespace cistern {

struct AskedSettings {
  std::vector<std::string> names;
  // Custom ones that count only where they differ from their defaults, which may be secrets and
  // should not be replayed. They are asked for with effect::kAnySetting, and reset locally by that.
  std::vector<std::string> if_changed;
};

// One SELECT for the state that `flags` may have changed, and for those settings; empty if there is
// nothing to ask.
std::string probe_sql(effect::Flags flags, const AskedSettings& settings, int server_version);

// For a role that may not read pg_depend: one TempObject if the session has ever had any.
extern const std::string_view kTempSchemaProbe;

// Gives this notice if the session may have a connection of dblink.
extern const std::string_view kLinksProbe;
constexpr std::string_view kLinkNotice = "_cistern_link";
constexpr std::string_view kHiddenLinkNotice = "_cistern_hidden_link";  // the role may not ask

// One TempObject for each temporary table that has rows, or has had since it was last truncated.
std::string temp_rows_probe();
// A SELECT that fails if there is such a table.
std::string no_temp_rows_sql();

// One row of its result, in binary.
struct ProbeRow {
  enum class Kind : char {
    Setting = 's',
    PrivilegedSetting = 'S',  // one that the session's user may not make
    SqlStatement = 'q',
    ParsedStatement = 'p',
    Channel = 'l',
    TempObject = 't',  // named if it is a table of the present role's that depends on nothing
    AdvisoryLock = 'a',
    HeldCursor = 'c',
  };
  Kind kind;
  std::string_view name;
  std::string_view value;
  std::string_view types;  // a statement's, as in a Parse message
};
std::optional<ProbeRow> read_probe_row(std::string_view data_row_body);

// A SELECT that fails unless the session has exactly `count` of what `kind`, one of kPins, names.
std::string count_check_sql(effect::Flags kind, std::size_t count);

// A probe of every setting always gives the role and the session's user. This removes them where
// they are as at login. A role of "none" that was set on purpose stays, as the default may differ.
void drop_default_identity(Parameters& probed, std::string_view login_user, bool role_was_set);

}  // namespace cistern
