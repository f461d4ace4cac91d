#pragma once

#include "pooler/admin/operations.h"

namespace cistern {

// Blocks the signals that we obey, and returns a descriptor to read them from. Call it before any
// thread starts, so that all inherit the mask.
Fd capture_signals();

// Carries out each signal on the control loop from now on. The arguments must outlive the loop.
void obey_signals(const Fd& signals, Proxy& proxy, Operations& operations);

}  // namespace cistern
