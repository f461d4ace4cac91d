#pragma once

#include <string>
#include <vector>

#include "pooler/config/database_url.h"

// The text that `cistern init` writes.

namespace cistern {

struct ServerFacts {
  std::string description;
  int max_connections = 0;
  bool trackable = false;     // recent enough for session tracking
  bool stores_scram = false;  // by its password_encryption
  bool encrypted = false;
  bool as_superuser = false;  // the URL's user is one
};

struct StarterFile {
  std::string name;
  std::string text;
  bool secret = false;
};

// For `folder`. Each call makes up a new password for auth_user.
std::vector<StarterFile> starter_files(const DatabaseUrl& url, const ServerFacts& server,
                                       const std::string& folder);

// What was found, and what to do next.
std::string starter_steps(const DatabaseUrl& url, const ServerFacts& server);

}  // namespace cistern
