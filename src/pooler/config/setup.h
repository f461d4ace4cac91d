#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "pooler/config/config.h"
#include "pooler/config/database_url.h"
#include "pooler/config/ini_file.h"
#include "pooler/config/variables.h"

namespace cistern {

// What the environment adds to a configuration, in the form of an ini file's lines. The origin of
// each is its variable. docs/reference/environment.md has the rules.
struct Setup {
  std::string file;                 // to read, if any
  std::vector<IniEntry> beneath;    // which that file overrides
  std::vector<IniEntry> overrides;  // which override it
  std::vector<GivenLogin> logins;

  // `file` is the one that the command line names, or empty. May block on files.
  static Setup plan(std::string file, const Variables& variables, Findings& findings);

  // These add to `beneath`, and the last also to `logins`.
  void set(std::string_view setting, std::string_view value, const Origin& origin = {});
  void add_database(const DatabaseUrl& url, const Origin& origin);
  void add_login(const DatabaseUrl& url);
};

// Those of DATABASE_URLS, or else that of DATABASE_URL.
struct GivenUrls {
  std::vector<DatabaseUrl> urls;
  Origin origin;

  static GivenUrls read(const Variables& variables, Problems& errors);
};

}  // namespace cistern
