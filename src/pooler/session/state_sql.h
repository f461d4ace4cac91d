#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <string_view>

#include "pooler/session/parameters.h"

// The SQL that reads a session's state from one server and restores it on another. It means the
// same under every client_encoding, search_path and standard_conforming_strings.

namespace cistern {

std::string quote_literal(std::string_view text);
std::string quote_identifier(std::string_view name);

// One SELECT that turns the settings `from` into `to`; empty if they are the same. It makes them
// with the login's privileges, or if `role_first` with those of the role in `to`.
std::string settings_change_sql(const Parameters& from, const Parameters& to,
                                bool role_first = false);

// One SELECT that gives the setting `name` (all but the role, if it is empty) its value in
// `startup`; empty if it has none. The first column is called kRestoreColumn.
std::string restore_sql(const Parameters& startup, std::string_view name, bool local);
constexpr std::string_view kRestoreColumn = "_cistern_restore";

// One SELECT for the state that `flags` (of namespace effect) may have changed, and the settings
// called `names`; empty if there is nothing to ask.
std::string probe_sql(std::uint32_t flags, std::span<const std::string> names);

// One row of its result, in binary.
struct ProbeRow {
  enum class Kind : char {
    Setting = 's',
    SqlStatement = 'q',
    ParsedStatement = 'p',
    Channel = 'l',
    TempObject = 't',
    AdvisoryLock = 'a',
    HeldCursor = 'c',
  };
  Kind kind;
  std::string_view name;
  std::string_view value;
  std::string_view types;  // a statement's, as in a Parse message
};
std::optional<ProbeRow> read_probe_row(std::string_view data_row_body);

// A probe of every setting always gives the role and the session's user. This removes them where
// they are as at login. A role of "none" that was set on purpose stays, as the default may differ.
void drop_default_identity(Parameters& probed, std::string_view login_user, bool role_was_set);

}  // namespace cistern
