#pragma once

#include <span>

#include "pooler/admin/operations.h"
#include "pooler/admin/statistics.h"

namespace cistern {

struct ShowContext {
  Proxy& proxy;
  Operations& operations;
  Statistics& statistics;
  Buffer& out;
};

struct ShowCommand {
  std::string_view name;  // in lower case
  void (*write)(const ShowContext&);
  bool admin_only = false;
};

// Every SHOW command but HELP.
std::span<const ShowCommand> show_commands();

}  // namespace cistern
