#pragma once

#include <absl/container/flat_hash_map.h>
#include <absl/container/flat_hash_set.h>

#include <deque>
#include <map>
#include <set>
#include <span>
#include <string>
#include <vector>

#include "pooler/catalog/catalog.h"
#include "pooler/catalog/trails.h"

namespace cistern {

// Which code reaches which, and what each piece does by itself. Once all has been added, `link`,
// `propagate` and `close`, in that order, sum that up for each name.
class CallGraph {
 public:
  struct Ref {
    Reach reach;
    std::string_view name;
  };
  using Id = std::uint32_t;        // a name's number, times the number of reaches, plus the reach's
  using Edge = std::pair<Id, Id>;  // callee, caller

  Id id_of(Ref ref);
  const std::string& name_of(Id id) const { return names_[id / kReaches.size()]; }
  static Reach reach_of(Id id) { return static_cast<Reach>(kReaches[id % kReaches.size()]); }

  void add_edge(Ref from, Ref to);
  // A call that the function's source need not show, such as one in a parameter's default.
  void add_unspelt_call(std::string_view function, std::string_view callee);
  void add_effects(Ref node, effect::Flags flags, const std::vector<Fact>& facts = {});
  void add_effects(Id id, effect::Flags flags, const std::vector<Fact>& facts);
  // With no symbols, it is a cast that any code may use.
  void add_operator(std::string_view symbols, std::string_view function);
  // Code uses operators with these characters, as in Mentions.
  void add_operator_uses(Ref node, std::uint32_t symbols);
  // Code calls `function` if that takes a row.
  void add_row_call(Ref node, std::string_view function);
  // A function whose result the planner may put into a plan.
  void mark_immutable(std::string_view function);
  // One whose result can change with no change to the session, as it can if it reads a table.
  void mark_varying(std::string_view function);
  // A string of the function's, which counts if that turns out to have effect::kComputesName.
  void add_bare_name(std::string_view function, const Fact& name);
  // Notes that the name exists, and returns what is known of it.
  NameEntry& declare(std::string_view name);

  // The names that something reaches.
  std::vector<std::string_view> reached() const;

  // No edge may be added after this.
  void link();
  // Gives each piece of code the effects of all that it reaches. Effects may be added afterwards,
  // and then need another call.
  void propagate();
  Catalog close() &&;

  // These are for a graph that has been linked.
  effect::Flags flags_of(Id id) const;
  effect::Flags own_flags_of(Id id) const { return nodes_.at(id).own; }
  std::vector<Fact> facts_of(Id id) const;
  std::vector<Id> with_any(effect::Flags flags) const;
  std::span<const Edge> edges_to(Id id) const;
  bool is_unspelt(Id caller, Id callee) const { return unspelt_calls_.contains({caller, callee}); }
  // The functions have no effect::kUntraceable, whatever they call. This also takes it from all
  // code that only inherited it, until the next `propagate`.
  void mark_traced(std::span<const Id> functions);
  // What the function's Traits will have.
  Helper& helper(Id function) { return helpers_[function]; }

 private:
  static constexpr Id kNone = ~Id{};

  struct Node {
    effect::Flags flags = 0;
    effect::Flags own = 0;             // without its callees
    std::vector<std::uint32_t> facts;  // sorted places in `facts_`, some with a mark
    Id via = kNone;                    // the callee from which its gravest state comes
    bool immutable = false;
    bool varies = false;
    bool is_traced = false;  // so it has no effect::kUntraceable, whatever they have
  };
  using Callers = std::vector<Edge>;  // sorted

  std::uint32_t number_of(std::string_view name);
  void add_implied_edges();
  void spread();
  bool absorb_strings(Id function);
  bool follow_bare_names();
  static bool absorb(Node& caller, const Node& callee, Id callee_id);
  std::vector<Id> way_to_gravest(Id id) const;
  std::shared_ptr<const Traits> traits_of(Id id, const Trails& trails);
  std::string chain_of(Id id, const Trails& trails) const;
  void sum_up(Id id, const std::shared_ptr<const Traits>& traits, const Trails& trails,
              Catalog& catalog) const;

  std::deque<std::string> names_;
  absl::flat_hash_map<std::string_view, std::uint32_t> numbers_;
  absl::flat_hash_map<std::uint32_t, NameEntry> declared_;
  absl::flat_hash_map<Id, Node> nodes_;
  absl::flat_hash_set<std::pair<Id, Id>> edges_;  // from, to; until `link`
  Callers callers_;
  absl::flat_hash_set<std::pair<Id, Id>> unspelt_calls_;
  absl::flat_hash_set<std::pair<Id, Id>> row_calls_;
  absl::flat_hash_map<Id, std::uint32_t> operator_uses_;
  std::set<std::pair<std::uint32_t, Id>> operators_;                   // symbols, function
  std::vector<std::tuple<Id, Fact::Kind, std::uint32_t>> bare_names_;  // each with its number
  absl::flat_hash_map<Id, Helper> helpers_;
  std::vector<Fact> facts_;
  absl::flat_hash_map<std::pair<Fact::Kind, std::string>, std::uint32_t> fact_numbers_;
  std::map<std::tuple<effect::Flags, std::vector<std::uint32_t>, std::vector<Trails::Origin>, Id>,
           std::shared_ptr<const Traits>>
      traits_;
};

}  // namespace cistern
