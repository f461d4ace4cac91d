#pragma once

#include <optional>
#include <string>
#include <vector>

#include "insights/text/result.h"

namespace cistern::insights {

// One --db, and the flags that belong to it.
struct ServerOptions {
  std::optional<std::string> database;
  std::vector<std::string> poolers;
  std::string log;
  int cpus = 0;
};

// The flags of `cistern-insights serve`, as typed.
struct ServeOptions {
  std::vector<ServerOptions> servers{1};
  std::optional<std::string> prefix;
  std::string listen = "127.0.0.1:8432";
  std::string token_file;
  std::vector<std::string> allowed_hosts;
  std::string history;
  std::optional<std::string> retention;
  bool store_literals = false;
};

// Samples and serves until SIGINT or SIGTERM.
Result<> run_serve(const ServeOptions& options);

}  // namespace cistern::insights
