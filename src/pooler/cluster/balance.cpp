#include "pooler/cluster/balance.h"

#include <tuple>

namespace cistern {

std::optional<std::size_t> next_in_turn(std::span<const HostUse> hosts, std::size_t start,
                                        bool spill) {
  std::optional<std::size_t> full;
  for (std::size_t step = 0; step < hosts.size(); ++step) {
    const std::size_t index = (start + step) % hosts.size();
    if (!hosts[index].usable) continue;
    if (hosts[index].has_room || !spill) return index;
    if (!full) full = index;
  }
  return full;
}

std::optional<std::size_t> least_used(std::span<const HostUse> hosts) {
  const auto cost = [](const HostUse& host) {
    return std::tuple(!host.has_room, host.servers, host.busy);
  };
  std::optional<std::size_t> best;
  for (std::size_t i = 0; i < hosts.size(); ++i) {
    if (hosts[i].usable && (!best || cost(hosts[i]) < cost(hosts[*best]))) best = i;
  }
  return best;
}

std::optional<std::size_t> overused(std::span<const HostUse> hosts) {
  const auto least = least_used(hosts);
  if (!least || !hosts[*least].has_room) return std::nullopt;
  std::size_t most = *least;
  for (std::size_t i = 0; i < hosts.size(); ++i) {
    if (hosts[i].usable && hosts[i].servers > hosts[most].servers) most = i;
  }
  return hosts[most].servers >= hosts[*least].servers + 2 ? std::optional(most) : std::nullopt;
}

}  // namespace cistern
