#include "pooler/catalog/trails.h"

#include "pooler/catalog/call_graph.h"

namespace cistern {

Trails::Trails(const CallGraph& graph) {
  for (std::size_t k = 0; k < kKinds.size(); ++k) {
    auto& steps = steps_[k];
    std::vector<Id> reached;
    for (const Id id : graph.with_any(kKinds[k])) {
      const effect::Flags own = graph.own_flags_of(id);
      const effect::Flags guessed = (own & effect::kDynamicSql) != 0 ? effect::kOpaque : 0;
      if ((own & kKinds[k] & ~guessed) == 0) continue;
      steps.emplace(id, Step{id, id});
      reached.push_back(id);
    }
    for (std::size_t i = 0; i < reached.size(); ++i) {
      const Step step{reached[i], steps.at(reached[i]).origin};
      for (const auto& [callee, caller] : graph.edges_to(step.next)) {
        if ((graph.flags_of(caller) & kKinds[k]) != 0 && steps.emplace(caller, step).second)
          reached.push_back(caller);
      }
    }
  }
}

std::vector<Trails::Origin> Trails::origins_of(Id id) const {
  std::vector<Origin> origins;
  for (std::size_t k = 0; k < kKinds.size(); ++k) {
    const auto step = steps_[k].find(id);
    if (step != steps_[k].end()) origins.push_back({kKinds[k], step->second.origin});
  }
  return origins;
}

std::vector<Trails::Id> Trails::way_from(Id id) const {
  for (const auto& steps : steps_) {
    if (!steps.contains(id)) continue;
    std::vector way{id};
    while (way.back() != steps.at(id).origin) way.push_back(steps.at(way.back()).next);
    return way;
  }
  return {};
}

}  // namespace cistern
