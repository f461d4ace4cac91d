#pragma once

#include <optional>
#include <string>
#include <vector>

#include "insights/text/result.h"

namespace cistern::insights {

// The flags of `cistern-insights serve`, as typed.
struct ServeOptions {
  std::string database;
  std::optional<std::string> pooler;
  std::string log;
  std::optional<std::string> prefix;
  std::string listen = "127.0.0.1:8432";
  std::string token_file;
  std::vector<std::string> allowed_hosts;
  std::string history;
  std::string retention = "7d";
  int cpus = 0;
  bool store_literals = false;
};

// Samples and serves until SIGINT or SIGTERM.
Result<> run_serve(const ServeOptions& options);

}  // namespace cistern::insights
