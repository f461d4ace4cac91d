#pragma once

#include "pooler/upgrade/channel.h"

namespace cistern {

class Proxy;

// Longer than the old process can take to settle.
constexpr Duration kNewProcessPatience = std::chrono::seconds(30);

// Takes over from the process at the other end of `channel`. `proxy` must be new, and is serving on
// return. Gives the door.
//
// On failure it logs why and exits at once: running on, or unwinding, could disturb sockets that
// are still the old process's.
Fd take_over(Proxy& proxy, UpgradeChannel& channel);

}  // namespace cistern
