#pragma once

#include <cstddef>
#include <optional>
#include <span>

// Where a pool opens its next server.

namespace cistern {

// One of a database's hosts, as one pool sees it.
struct HostUse {
  bool usable = false;    // fit, and not failed since the pool's last success
  bool has_room = false;  // in its budget
  int servers = 0;        // the pool's own
  int busy = 0;           // those of all readers' pools
};

// These give nothing only if no host is usable.

// The first usable host from `start` on, going round. With `spill`, one with room comes first.
std::optional<std::size_t> next_in_turn(std::span<const HostUse> hosts, std::size_t start,
                                        bool spill);
// The host with room, then with the fewest servers, then with the least work.
std::optional<std::size_t> least_used(std::span<const HostUse> hosts);

// A host that should give up a server, because another could take it and has at least two fewer.
std::optional<std::size_t> overused(std::span<const HostUse> hosts);

}  // namespace cistern
