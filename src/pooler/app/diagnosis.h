#pragma once

#include "pooler/config/config.h"
#include "pooler/config/problem.h"

namespace cistern {

// What is well formed in a configuration, but cannot work (errors) or seldom does (warnings).
Findings diagnose(const Config& config);

// Its [databases] entries, with the fallback last.
std::vector<const DatabaseConfig*> entries_of(const Config& config);

// Who runs auth_query for an entry's clients, and in which entry: null if there is no such one.
struct AuthLookup {
  std::string user;  // empty if nobody does
  std::string query;
  std::string database_name;
  const DatabaseConfig* database;

  static AuthLookup of(const Config& config, const DatabaseConfig& entry);
};

}  // namespace cistern
