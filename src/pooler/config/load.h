#pragma once

#include <expected>
#include <string>
#include <string_view>

#include "pooler/config/config.h"
#include "pooler/config/problem.h"
#include "pooler/config/variables.h"

// The ways to get a Config. All of them read files, so they may block. Relative paths start from
// the working directory.

namespace cistern {

struct LoadedConfig {
  Config config;
  Problems warnings;
};

// A configuration, or every error found in it (at least one).
using LoadResult = std::expected<LoadedConfig, Problems>;

// Reads the ini file and the files that it includes or names, except those for TLS. As in
// PgBouncer, an unreadable auth_file is only a warning. `path` may be empty: setup.h says what
// `variables` add, or give in its place.
LoadResult load_config(const std::string& path, const Variables& variables = {});

// RELOAD: reads running.settings.conffile. A setting that is no longer in the file returns to its
// default, even if SET changed it. With a warning, a setting that needs a restart keeps its running
// value, and an unreadable auth_file leaves the running users in place.
LoadResult reload_config(const Config& running, const Variables& variables = {});

// The console's SET. `value` has had its SQL quotes removed. Setting auth_file reads it, and
// setting auth_type, auth_hba_file or auth_ident_file reads the HBA and ident files.
LoadResult set_setting(const Config& running, std::string_view key, std::string_view value);

// Reads only auth_file again.
LoadResult reload_user_list(const Config& running);

// --check: like load_config, but any file named that cannot be read, TLS files too, is an error.
// `config` is as much as could be understood.
struct CheckedConfig {
  Config config;
  Findings findings;
};
CheckedConfig check_config(const std::string& path, const Variables& variables = {});

}  // namespace cistern
