#pragma once

#include <absl/container/flat_hash_map.h>
#include <absl/container/flat_hash_set.h>

#include <deque>
#include <set>
#include <string>
#include <vector>

#include "pooler/catalog/call_order.h"
#include "pooler/catalog/source_store.h"

namespace cistern {

// Which code reaches which, and what each piece does by itself. `close` sums that up for each name.
class CallGraph {
 public:
  struct Ref {
    Reach reach;
    std::string_view name;
  };

  void add_edge(Ref from, Ref to);
  // A call that the function's source need not show, such as one in a parameter's default.
  void add_unspelt_call(std::string_view function, std::string_view callee);
  void add_effects(Ref node, effect::Flags flags, const std::vector<Fact>& facts = {});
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
  void add_order(std::string_view function, CallOrder order);
  // A string of the function's, which counts if that turns out to have effect::kComputesName, or
  // passes it to one with effect::kTakesSetting.
  void add_bare_name(std::string_view function, const Fact& name);
  SourceStore& sources() { return sources_; }
  // Notes that the name exists, and returns what is known of it.
  NameEntry& declare(std::string_view name);

  // The names that something reaches.
  std::vector<std::string_view> reached() const;

  Catalog close() &&;

 private:
  using Id = std::uint32_t;  // a name's number, times the number of reaches, plus the reach's
  static constexpr Id kNone = ~Id{};

  struct Node {
    effect::Flags flags = 0;
    std::vector<std::uint32_t> facts;  // sorted places in `facts_`, some with a mark
    Id via = kNone;                    // the callee from which its gravest state comes
    bool immutable = false;
    bool varies = false;
    bool starts_untraceable = false;  // without its callees
    bool is_traced = false;           // so it has no effect::kUntraceable, whatever they have
  };
  using Callers = std::vector<std::pair<Id, Id>>;  // sorted, as callee and caller

  Id id_of(Ref ref);
  std::uint32_t number_of(std::string_view name);
  const std::string& name_of(Id id) const { return names_[id / kReaches.size()]; }
  static Reach reach_of(Id id) { return static_cast<Reach>(kReaches[id % kReaches.size()]); }
  void add_implied_edges();
  void add_passed_settings();
  void propagate(const Callers& callers);
  bool absorb_strings(Id function);
  bool follow_bare_names(Callers& callers);
  bool is_untraceable(Id id) const;
  void rule_out_sources(const Callers& callers);
  bool trace_settings();
  bool add_first_reads();
  std::vector<Fact> facts_of(Id id) const;
  static bool absorb(Node& caller, const Node& callee, Id callee_id);
  std::shared_ptr<const Traits> traits_of(Id id);
  std::string chain_of(Id id) const;
  void sum_up(Id id, const std::shared_ptr<const Traits>& traits, Catalog& catalog) const;

  std::deque<std::string> names_;
  absl::flat_hash_map<std::string_view, std::uint32_t> numbers_;
  absl::flat_hash_map<std::uint32_t, NameEntry> declared_;
  absl::flat_hash_map<Id, Node> nodes_;
  absl::flat_hash_set<std::pair<Id, Id>> edges_;  // from, to
  absl::flat_hash_set<std::pair<Id, Id>> unspelt_calls_;
  absl::flat_hash_set<std::pair<Id, Id>> row_calls_;
  absl::flat_hash_map<Id, std::uint32_t> operator_uses_;
  std::set<std::pair<std::uint32_t, Id>> operators_;  // symbols, function
  std::vector<std::pair<Id, CallOrder>> orders_;
  std::vector<std::tuple<Id, Fact::Kind, std::uint32_t>> bare_names_;  // each with its number
  std::vector<std::pair<Id, Fact>> passed_settings_;
  SourceStore sources_;
  std::vector<Fact> facts_;
  absl::flat_hash_map<std::pair<Fact::Kind, std::string>, std::uint32_t> fact_numbers_;
  absl::flat_hash_map<std::tuple<effect::Flags, std::vector<std::uint32_t>, Id, const Sources*>,
                      std::shared_ptr<const Traits>>
      traits_;
};

}  // namespace cistern
