#pragma once

#include <map>
#include <string>
#include <string_view>
#include <vector>

#include "pooler/config/values.h"

namespace cistern {

// What a libpq connection URL says, in the pooler's terms.
struct DatabaseUrl {
  using Pairs = std::map<std::string, std::string, std::less<>>;

  std::string user;
  std::string password;
  std::string dbname;
  Pairs options;   // of a [databases] entry: host, port, target_session_attrs
  Pairs settings;  // of the whole pooler: server_tls_sslmode

  // The values of options and settings are not checked. An error never quotes the password.
  static values::Parsed<DatabaseUrl> parse(std::string_view text);

  // Its line in [databases]. Without a dbname that is the fallback entry.
  std::string entry_name() const { return dbname.empty() ? "*" : dbname; }
  std::string entry_options() const;
};

// URLs are separated by blanks or commas. A comma between the hosts of one URL is left alone.
std::vector<std::string> split_urls(std::string_view list);

// For a user's or a database's name in a URL.
std::string percent_encode(std::string_view text);

}  // namespace cistern
