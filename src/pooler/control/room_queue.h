#pragma once

#include <absl/container/flat_hash_map.h>

#include <cstdint>
#include <functional>
#include <set>
#include <vector>

#include "pooler/pool/quota.h"

namespace cistern {

// The pools that wait for room, in a line for each quota: the smallest first, and then the one that
// has waited longest. No step looks at more than the heads of the lines, however many pools wait.
// Pools go by their routes' ids. A quota is only a name here, and may have been destroyed.
class RoomQueue {
 public:
  bool empty() const { return places_.empty(); }

  // Puts the pool in the quota's line. One that waits already, in any line, keeps its turn.
  void wait(std::uint64_t pool, const Quota* quota, int size);
  // Moves a pool that waits to its place for a new size.
  void resize(std::uint64_t pool, int size);
  // Returns whether it was waiting.
  bool leave(std::uint64_t pool);
  // Whether it is in that line, and is not the first.
  bool is_behind(std::uint64_t pool, const Quota* quota) const;

  // Those that have a line.
  std::vector<const Quota*> quotas() const;
  // Calls `serve` for the pools in these lines, in one order over them all. A line is left alone
  // once a pool has been served and is still in it, as those behind have no better claim.
  void offer(const std::vector<const Quota*>& quotas,
             const std::function<void(std::uint64_t)>& serve);

 private:
  struct Rank {
    int size = 0;
    std::uint64_t turn = 0;
    std::uint64_t pool = 0;

    auto operator<=>(const Rank&) const = default;
  };
  struct Place {
    const Quota* quota = nullptr;
    Rank rank;
  };

  absl::flat_hash_map<std::uint64_t, Place> places_;
  absl::flat_hash_map<const Quota*, std::set<Rank>> lines_;  // none is empty
  std::uint64_t last_turn_ = 0;
};

}  // namespace cistern
