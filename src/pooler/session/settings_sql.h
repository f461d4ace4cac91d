#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "pooler/session/parameters.h"

// The SQL that gives a session its settings. It is SET wherever that will do, as SET needs no
// privilege beyond the setting's own and takes no snapshot. It means the same under every
// client_encoding, search_path and standard_conforming_strings.

namespace cistern {

struct SetOptions {
  bool local = false;
  // SET spells a list such as search_path its own way, where set_config keeps it as it is.
  bool may_call_set_config = true;
};

// Adds the statements that give a setting its value.
void add_set_sql(std::string_view name, std::string_view value, SetOptions options,
                 std::vector<std::string>& statements);
std::string reset_sql(std::string_view name);

// The statements that give the setting `name` (all but the role, if it is empty) its value in
// `startup`; none if it has none.
std::vector<std::string> restore_sql(const Parameters& startup, std::string_view name,
                                     SetOptions options);

struct LostSetting {
  std::string_view name;
  std::string_view value;
  bool local;
};
// A statement that gives each its value, if the session has it at its default.
std::string restore_if_reset_sql(const std::vector<LostSetting>& settings);

// Whether SQL with these settings would tell for whom a client works. Other sessions can read a
// Query in pg_stat_activity.
bool reveals_client(const Parameters& settings);

// The name as SET, RESET and SHOW take it.
std::string quote_setting(std::string_view name);

}  // namespace cistern
