#pragma once

#include <absl/container/flat_hash_map.h>

#include <array>
#include <cstdint>
#include <vector>

#include "pooler/sql/effects.h"

namespace cistern {

class CallGraph;

// For each kind of state that pins, the shortest way from any code to some that plainly leaves it.
// What dynamic SQL is only taken to leave has none.
class Trails {
 public:
  using Id = std::uint32_t;  // as in CallGraph
  struct Origin {
    effect::Flags kind;
    Id id;
    auto operator<=>(const Origin&) const = default;
  };

  // The graph must have been propagated.
  explicit Trails(const CallGraph& graph);

  // The gravest kind comes first.
  std::vector<Origin> origins_of(Id id) const;
  // From `id` to the first of those; empty if there is none.
  std::vector<Id> way_from(Id id) const;

 private:
  static constexpr std::array kKinds{
      effect::kHiddenLoad,  effect::kPrivateState,  effect::kUntraceable, effect::kLinks,
      effect::kTempObjects, effect::kAdvisoryLocks, effect::kHeldCursors};
  struct Step {
    Id next;
    Id origin;
  };

  std::array<absl::flat_hash_map<Id, Step>, kKinds.size()> steps_;
};

}  // namespace cistern
