#pragma once

#include "pooler/process/command_line.h"

namespace cistern {

// Runs whatever program now has the path by which this one was started, with -R. That puts the new
// process in this one's service, which a command from outside cannot do.
std::expected<void, std::string> spawn_successor(const CommandLine& command_line);

}  // namespace cistern
