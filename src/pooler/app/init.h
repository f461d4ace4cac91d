#pragma once

#include "pooler/process/command_line.h"

namespace cistern {

// Looks at a server, and writes a configuration for it in the working folder. Returns the process's
// exit status.
int init(const CommandLine& command_line);

}  // namespace cistern
