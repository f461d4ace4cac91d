#pragma once

#include "pooler/process/command_line.h"

namespace cistern {

// Each returns the process's exit status.
int show_version();
// Returns only if the pooler cannot start.
int run(const CommandLine& command_line);

}  // namespace cistern
