#pragma once

#include <span>

#include "pooler/admin/operations.h"
#include "pooler/admin/statistics.h"
#include "pooler/engine/views.h"
#include "pooler/net/resolver.h"

namespace cistern {

struct ShowContext {
  const ReportSources& sources;
  Resolver& resolver;
  const Acceptor& acceptor;
  Statistics& statistics;
  const Survey& survey;
  Buffer& out;
};

struct ShowCommand {
  std::string_view name;  // in lower case
  void (*write)(const ShowContext&);
  unsigned needs = 0;  // the parts of the survey that it reads
  bool admin_only = false;
};

// Every SHOW command but HELP.
std::span<const ShowCommand> show_commands();

}  // namespace cistern
