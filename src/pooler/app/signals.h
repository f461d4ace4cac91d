#pragma once

#include "pooler/admin/operations.h"

namespace cistern {

// Blocks the signals that we obey, and returns a descriptor to read them from. Call it before any
// thread starts, so that all inherit the mask.
Fd capture_signals();

void obey_signal(unsigned signal, Shutdown shutdown, Operations& operations,
                 const CommandLine& command_line);

}  // namespace cistern
