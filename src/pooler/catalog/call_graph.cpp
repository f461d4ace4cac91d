#include "pooler/catalog/call_graph.h"

#include <algorithm>
#include <iterator>

#include "pooler/sql/arguments.h"
#include "pooler/sql/text.h"

namespace cistern {
namespace {

using namespace effect;

// Code that names more than this is taken to do anything.
constexpr std::size_t kMostFacts = 64;
// Most strings that may be a statement's name are mere data, and must not crowd out other facts. So
// their places have this mark, by which they come last and are counted apart.
constexpr std::uint32_t kMayBeStatement = 1U << 31U;
constexpr std::size_t kMostStatements = 128;

// How much of a nuisance the state is that such code leaves; 0 if it leaves none.
int gravity(Flags flags) {
  if ((flags & kLasting) != 0) return 5;
  if ((flags & kDynamicSql) != 0) return 3;
  if ((flags & kPins) != 0) return 4;
  if ((flags & kProbed) != 0) return 2;
  return (flags & (kFoldsSession | kBindsTypes)) != 0 ? 1 : 0;
}

}  // namespace

std::uint32_t CallGraph::number_of(std::string_view name) {
  if (const auto found = numbers_.find(name); found != numbers_.end()) return found->second;
  const auto number = static_cast<std::uint32_t>(names_.size());
  numbers_.emplace(names_.emplace_back(name), number);
  return number;
}

CallGraph::Id CallGraph::id_of(Ref ref) {
  return number_of(ref.name) * kReaches.size() + index_of(ref.reach);
}

void CallGraph::add_edge(Ref from, Ref to) { edges_.emplace(id_of(from), id_of(to)); }

void CallGraph::add_unspelt_call(std::string_view function, std::string_view callee) {
  unspelt_calls_.emplace(id_of({Reach::Function, function}), id_of({Reach::Function, callee}));
}

void CallGraph::add_effects(Ref node, Flags flags, const std::vector<Fact>& facts) {
  if (flags != 0 || !facts.empty()) add_effects(id_of(node), flags, facts);
}

void CallGraph::add_effects(Id id, Flags flags, const std::vector<Fact>& facts) {
  if (flags == 0 && facts.empty()) return;
  Node own{.flags = flags};
  for (const Fact& fact : facts) {
    const auto [place, is_new] = fact_numbers_.try_emplace({fact.kind, fact.text}, facts_.size());
    if (is_new) facts_.push_back({fact.kind, true, fact.text});
    own.facts.push_back(place->second | (fact.kind == Fact::Kind::Executes ? kMayBeStatement : 0));
  }
  std::ranges::sort(own.facts);
  own.facts.erase(std::ranges::unique(own.facts).begin(), own.facts.end());
  Node& node = nodes_[id];
  node.own |= flags;
  absorb(node, own, kNone);
}

void CallGraph::add_operator(std::string_view symbols, std::string_view function) {
  std::uint32_t bits = 0;
  for (const char symbol : symbols) bits |= Mentions::operator_bit(symbol);
  operators_.emplace(bits, id_of({Reach::Function, function}));
}

void CallGraph::add_operator_uses(Ref node, std::uint32_t symbols) {
  operator_uses_[id_of(node)] |= symbols;
}

void CallGraph::add_row_call(Ref node, std::string_view function) {
  row_calls_.emplace(id_of(node), id_of({Reach::Function, function}));
}

void CallGraph::mark_immutable(std::string_view function) {
  nodes_[id_of({Reach::Function, function})].immutable = true;
}

void CallGraph::mark_varying(std::string_view function) {
  nodes_[id_of({Reach::Function, function})].varies = true;
}

void CallGraph::add_bare_name(std::string_view function, const Fact& name) {
  bare_names_.emplace_back(id_of({Reach::Function, function}), name.kind, number_of(name.text));
}

NameEntry& CallGraph::declare(std::string_view name) { return declared_[number_of(name)]; }

std::vector<std::string_view> CallGraph::reached() const {
  absl::flat_hash_set<std::string_view> names;
  for (const auto& [from, to] : edges_) names.insert(name_of(to));
  for (const auto& [symbols, function] : operators_) names.insert(name_of(function));
  const auto computes_name = [](auto& entry) { return (entry.second.flags & kComputesName) != 0; };
  if (std::ranges::any_of(nodes_, computes_name)) {
    for (const auto& [function, kind, number] : bare_names_)
      names.insert(without_schema(names_[number]));
  }
  std::vector sorted(names.begin(), names.end());
  std::ranges::sort(sorted);
  return sorted;
}

// Returns whether the caller now does more.
bool CallGraph::absorb(Node& caller, const Node& callee, Id callee_id) {
  const Flags before = caller.flags;
  const std::size_t facts_before = caller.facts.size();
  caller.flags |= callee.flags & ~(callee_id == kNone ? 0 : kTakesSetting | kHands);
  if (callee_id != kNone && reach_of(callee_id) == Reach::Function)
    caller.flags |= of_handing(caller.flags, callee.flags);
  if (caller.is_traced) caller.flags &= ~kUntraceable;
  if (gravity(callee.flags) > gravity(before)) caller.via = callee_id;
  const bool varied_before = std::exchange(caller.varies, caller.varies || callee.varies);
  if (caller.immutable && (caller.varies || (caller.flags & kReadsSession) != 0))
    caller.flags |= kFoldsSession;
  if (!std::ranges::includes(caller.facts, callee.facts)) {
    std::vector<std::uint32_t> both;
    std::ranges::set_union(caller.facts, callee.facts, std::back_inserter(both));
    const std::size_t others = std::ranges::lower_bound(both, kMayBeStatement) - both.begin();
    if (others <= kMostFacts) {
      both.resize(std::min(both.size(), others + kMostStatements));
      caller.facts = std::move(both);
    } else {
      caller.flags |= (callee.flags & kProbed) != 0 ? kOpaque : kAnySequence;
    }
  }
  return caller.flags != before || caller.varies != varied_before ||
         caller.facts.size() != facts_before;
}

void CallGraph::add_implied_edges() {
  const auto add_unspelt = [this](std::pair<Id, Id> edge) {
    edges_.insert(edge);
    if (reach_of(edge.first) == Reach::Function) unspelt_calls_.insert(edge);
  };
  for (const auto& edge : std::exchange(row_calls_, {})) {
    const auto called = declared_.find(edge.second / kReaches.size());
    if (called != declared_.end() && called->second.takes_row) add_unspelt(edge);
  }
  for (const auto& [user, used] : std::exchange(operator_uses_, {})) {
    for (const auto& [symbols, function] : operators_) {
      if ((symbols & ~used) == 0 && user != function) add_unspelt({user, function});
    }
  }
  for (const auto& [from, to] : edges_) {
    if (reach_of(from) != Reach::Function) continue;
    const auto read = declared_.find(to / kReaches.size());
    if (reach_of(to) == Reach::Read && read != declared_.end() && read->second.is_relation) {
      nodes_[from].varies = true;
    }
  }
  // Inserting into a relation writes it, writing it reads it, and its rows are a type.
  for (const auto& [number, entry] : declared_) {
    if (!entry.is_relation) continue;
    const auto id = [base = number * kReaches.size()](Reach reach) -> Id {
      return base + index_of(reach);
    };
    edges_.insert({{id(Reach::Insert), id(Reach::Write)},
                   {id(Reach::Write), id(Reach::Read)},
                   {id(Reach::Read), id(Reach::Type)}});
  }
}

void CallGraph::link() {
  add_implied_edges();
  callers_.reserve(edges_.size());
  for (const auto& [from, to] : std::exchange(edges_, {})) callers_.emplace_back(to, from);
  std::ranges::sort(callers_);
}

void CallGraph::propagate() {
  spread();
  while (follow_bare_names()) spread();
}

// Most code does nothing, so only what something flows through becomes a node.
void CallGraph::spread() {
  std::deque<Id> changed;
  for (auto& [id, node] : nodes_) {
    absorb(node, Node{}, kNone);
    changed.push_back(id);
  }
  std::ranges::sort(changed);
  for (; !changed.empty(); changed.pop_front()) {
    const Id id = changed.front();
    const Id function = id - id % kReaches.size() + index_of(Reach::Function);
    if (absorb_strings(function)) changed.push_back(function);
    const Node callee = nodes_[id];
    for (const auto& [to, caller] : edges_to(id)) {
      if (absorb(nodes_[caller], callee, id)) changed.push_back(caller);
    }
  }
}

// Returns whether the function now does more.
bool CallGraph::absorb_strings(Id function) {
  const Id strings = function - index_of(Reach::Function) + index_of(Reach::Strings);
  const auto own = nodes_.find(function);
  const auto given = nodes_.find(strings);
  return own != nodes_.end() && given != nodes_.end() && (own->second.flags & kDynamicSql) != 0 &&
         absorb(own->second, given->second, strings);
}

// Returns whether any function has use for its own.
bool CallGraph::follow_bare_names() {
  constexpr Flags kBoth = kDynamicSql | kComputesName;
  std::map<Id, SqlEffects> named;
  std::erase_if(bare_names_, [&](const auto& entry) {
    const auto [function, kind, number] = entry;
    const auto node = nodes_.find(function);
    if (node == nodes_.end() || (node->second.flags & kBoth) != kBoth) return false;
    named[function].add({kind, true, names_[number]});
    return true;
  });
  for (auto& [function, effects] : named) {
    add_calls_by_name(effects);
    const bool executes = (nodes_.at(function).flags & kComputesStatement) != 0;
    std::size_t others = 0;
    // Most are mere data, and must not crowd out other facts.
    std::erase_if(effects.facts, [&](const Fact& fact) {
      return !(executes && fact.kind == Fact::Kind::Executes) && ++others > kMostFacts / 8;
    });
    add_effects(function, effects.flags, effects.facts);
    effects.mentions.for_each([&, caller = function](Mentions::Use, std::string_view name) {
      callers_.emplace_back(id_of({Reach::Function, name}), caller);
    });
  }
  if (!named.empty()) std::ranges::sort(callers_);
  return !named.empty();
}

void CallGraph::mark_traced(std::span<const Id> functions) {
  for (const Id id : functions) nodes_.at(id).is_traced = true;
  for (auto& [id, node] : nodes_) {
    if (node.is_traced || (node.own & kUntraceable) == 0) node.flags &= ~kUntraceable;
  }
}

std::vector<CallGraph::Id> CallGraph::with_any(Flags flags) const {
  std::vector<Id> found;
  for (const auto& [id, node] : nodes_) {
    if ((node.flags & flags) != 0) found.push_back(id);
  }
  std::ranges::sort(found);
  return found;
}

std::span<const CallGraph::Edge> CallGraph::edges_to(Id id) const {
  const auto [first, end] = std::ranges::equal_range(callers_, id, {}, &Edge::first);
  return {first, end};
}

Flags CallGraph::flags_of(Id id) const {
  const auto node = nodes_.find(id);
  return node == nodes_.end() ? 0 : node->second.flags;
}

std::vector<Fact> CallGraph::facts_of(Id id) const {
  std::vector<Fact> facts;
  const auto node = nodes_.find(id);
  if (node == nodes_.end()) return facts;
  facts.reserve(node->second.facts.size());
  for (const std::uint32_t place : node->second.facts)
    facts.push_back(facts_[place & ~kMayBeStatement]);
  return facts;
}

std::vector<CallGraph::Id> CallGraph::way_to_gravest(Id id) const {
  constexpr std::size_t kLongest = 64;
  std::vector<Id> way;
  for (; id != kNone && way.size() < kLongest; id = nodes_.at(id).via) way.push_back(id);
  return way;
}

std::string CallGraph::chain_of(Id id, const Trails& trails) const {
  constexpr std::size_t kLongest = 16;
  std::vector<Id> way = trails.way_from(id);
  const bool is_gravest =
      !way.empty() && gravity(trails.origins_of(id).front().kind) >= gravity(flags_of(id));
  if (!is_gravest) way = way_to_gravest(id);
  way.resize(std::min(way.size(), kLongest));
  std::string chain;
  std::string last;
  for (const Id link : way) {
    const std::string& name = name_of(link);
    const auto reach = reach_of(link);
    const bool is_call =
        (reach == Reach::Function || reach == Reach::Strings) && name != kEventTriggers;
    const std::string step = name + (is_call ? "()" : "");
    if (std::exchange(last, step) != step) chain += (chain.empty() ? "" : " -> ") + step;
  }
  return chain;
}

std::shared_ptr<const Traits> CallGraph::traits_of(Id id, const Trails& trails) {
  const Node& node = nodes_.at(id);
  if (node.flags == 0 && node.facts.empty()) return nullptr;
  std::vector<Trails::Origin> origins = trails.origins_of(id);
  if (gravity(node.flags) > 0) origins.push_back({node.flags, way_to_gravest(id).back()});
  // A trigger's DDL is mostly for a rare case, such as a new partition.
  const Flags flags =
      node.flags & ~(kHands | (reach_of(id) == Reach::Function ? 0 : kChangesCatalog));
  const auto helper = helpers_.find(id);
  auto& shared = traits_[{flags, node.facts, origins, helper != helpers_.end() ? id : kNone}];
  if (shared) return shared;
  Traits traits{flags, facts_of(id)};
  for (const auto& [kinds, origin] : origins) traits.culprits.push_back({kinds, name_of(origin)});
  if (helper != helpers_.end()) traits.helper = std::make_shared<const Helper>(helper->second);
  return shared = std::make_shared<const Traits>(std::move(traits));
}

void CallGraph::sum_up(Id id, const std::shared_ptr<const Traits>& traits, const Trails& trails,
                       Catalog& catalog) const {
  const auto reach = reach_of(id);
  if (reach == Reach::Strings) return;
  catalog.reads_old_sequences |= (traits->flags & kReadsOldSequence) != 0;
  catalog.has_dynamic_triggers |=
      (reach == Reach::Write || reach == Reach::Insert) && (traits->flags & kDynamicSql) != 0;
  const Id via = nodes_.at(id).via;
  // A write that leaves only what a read does needs no row of its own.
  const bool implied = reach != Reach::Function && via != kNone && name_of(via) == name_of(id) &&
                       reach_of(via) != Reach::Function;
  if (gravity(traits->flags) == 0 || implied) return;
  catalog.stateful.push_back({reach, name_of(id), traits, chain_of(id, trails)});
}

Catalog CallGraph::close() && {
  const Trails trails(*this);
  callers_ = Callers();
  Catalog catalog;
  for (const auto& [symbols, function] : operators_) {
    const auto traits = nodes_.contains(function) ? traits_of(function, trails) : nullptr;
    const std::pair entry(symbols, traits);
    if (traits && std::ranges::count(catalog.operators, entry) == 0) {
      catalog.operators.push_back(entry);
    }
  }
  for (const auto& [id, node] : nodes_) {
    auto traits = traits_of(id, trails);
    if (!traits) continue;
    sum_up(id, traits, trails, catalog);
    declared_[id / kReaches.size()].traits[id % kReaches.size()] = std::move(traits);
  }
  std::ranges::sort(catalog.stateful, {}, [](auto& it) { return std::tie(it.name, it.reach); });

  using Likeness = std::tuple<decltype(NameEntry::traits), bool, bool, bool>;
  absl::flat_hash_map<Likeness, std::shared_ptr<const NameEntry>> alike;
  catalog.names.reserve(declared_.size());
  for (const auto& [number, entry] : declared_) {
    auto& shared = alike[{entry.traits, entry.is_function, entry.is_relation, entry.takes_row}];
    if (!shared) shared = std::make_shared<const NameEntry>(entry);
    catalog.names.emplace(names_[number], shared);
  }
  for (const Fact& fact : facts_) {
    if (fact.kind == Fact::Kind::Sets && is_custom_setting(fact.text)) {
      catalog.custom_settings.push_back(fact.text);
    }
  }
  return catalog;
}

}  // namespace cistern
