#pragma once

#include "pooler/process/command_line.h"

namespace cistern {

// --check and --health. Each returns the process's exit status.
int check(const CommandLine& command_line);
int check_health(const CommandLine& command_line);

}  // namespace cistern
