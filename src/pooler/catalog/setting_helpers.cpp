#include "pooler/catalog/setting_helpers.h"

#include <algorithm>
#include <set>

#include "pooler/catalog/setting_templates.h"
#include "pooler/catalog/setting_tracer.h"

namespace cistern {

using namespace effect;

void SettingHelpers::add_order(Id function, CallOrder order) {
  if (order.matters()) orders_.emplace_back(function, std::move(order));
}

void SettingHelpers::add_calls(Id caller, std::string_view code) {
  if (code.find_first_of("'$") == std::string_view::npos) return;
  for (PassedSetting& passed : passed_settings(code, true))
    passed_[std::move(passed)].push_back(caller);
  std::vector<FunctionCall> calls = calls_in(code, [](std::string_view) { return true; });
  std::erase_if(calls, [](const FunctionCall& call) {
    return std::ranges::none_of(call.arguments, [](const NamedValue& argument) {
      return argument.value && is_one_name(*argument.value);
    });
  });
  if (!calls.empty()) calls_[std::move(calls)].push_back(caller);
}

void SettingHelpers::propagate(CallGraph& graph) && {
  add_passed_settings(graph);
  make_templates(graph);
  fill_templates(graph);
  graph.propagate();
  rule_out_sources(graph);
  while (trace_settings(graph)) graph.propagate();
  if (add_first_reads(graph)) graph.propagate();
  keep_helpers(graph);
}

const SettingTemplates* SettingHelpers::templates_of(std::string_view function) const {
  const auto found = templates_.find(function);
  return found == templates_.end() ? nullptr : &found->second;
}

// This needs no source, and so also serves helpers that can have no template.
void SettingHelpers::add_passed_settings(CallGraph& graph) const {
  for (const auto& [passed, callers] : passed_) {
    SqlEffects effects;
    const Id callee = graph.id_of({Reach::Function, passed.function});
    add_passed_setting(passed.name, graph.flags_of(callee), effects);
    for (const Id caller : callers) graph.add_effects(caller, 0, effects.facts);
  }
}

// A function that passes its own parameters on to a helper is one too.
void SettingHelpers::make_templates(CallGraph& graph) {
  const std::vector<Id> first = graph.with_any(kTakesSetting | kDynamicSql);
  std::set<Id> round(first.begin(), first.end());
  for (int depth = 0; depth <= SettingTracer::kDeepestCall; ++depth) {
    for (const Id id : std::exchange(round, {})) {
      if (CallGraph::reach_of(id) != Reach::Function || !make_template(graph, id)) continue;
      for (const auto& [callee, caller] : graph.edges_to(id)) round.insert(caller);
    }
  }
}

// Returns whether the function is a helper.
bool SettingHelpers::make_template(CallGraph& graph, Id function) {
  const std::string& name = graph.name_of(function);
  const auto sources = sources_.find(name);
  if (!sources) return false;
  SettingTemplates made;
  for (const Source& source : *sources) {
    auto [open, constant] =
        template_of(source, [this](std::string_view callee) { return templates_of(callee); });
    graph.add_effects(function, open.facts.empty() ? 0 : kComputesSetting, constant);
    if (!open.facts.empty()) made.push_back(std::move(open));
  }
  if (made.empty()) return false;
  templates_[name] = std::move(made);
  return true;
}

void SettingHelpers::fill_templates(CallGraph& graph) const {
  for (const auto& [calls, callers] : calls_) {
    const std::vector<Fact> facts =
        settings_named_by(calls, [this](std::string_view callee) { return templates_of(callee); });
    for (const Id caller : callers) graph.add_effects(caller, 0, facts);
  }
}

// A function's source accounts only for the calls that it spells out.
void SettingHelpers::rule_out_sources(const CallGraph& graph) {
  for (const Id id : graph.with_any(kUntraceable)) {
    const Reach reach = CallGraph::reach_of(id);
    const bool is_function = reach == Reach::Function;
    if (reach == Reach::Strings || (is_function && (graph.flags_of(id) & kComputesName) != 0))
      sources_.rule_out(graph.name_of(id));
    for (const auto& [callee, caller] : graph.edges_to(id)) {
      const bool is_spelt = is_function && !graph.is_unspelt(caller, callee);
      if (CallGraph::reach_of(caller) == Reach::Function && !is_spelt)
        sources_.rule_out(graph.name_of(caller));
    }
  }
}

// Returns whether any function turns out to name all its settings, which leaves the rest of
// effect::kUntraceable to be propagated again.
bool SettingHelpers::trace_settings(CallGraph& graph) const {
  const auto find = [&](Mentions::Use use, std::string_view name) -> SettingTracer::Callee {
    if (use != Mentions::Use::Call) return {};
    const Flags flags = graph.flags_of(graph.id_of({Reach::Function, name}));
    return {(flags & kUntraceable) != 0, sources_.find(name).get()};
  };
  std::vector<Id> traced;
  for (const Id id : graph.with_any(kUntraceable)) {
    const bool is_function = CallGraph::reach_of(id) == Reach::Function;
    const auto sources = is_function ? sources_.find(graph.name_of(id)) : nullptr;
    if (!sources) continue;
    auto found = SettingTracer(find, graph.flags_of(id)).trace_function(*sources);
    if (!found) continue;
    std::erase_if(found->facts, [](const Fact& fact) { return fact.kind == Fact::Kind::Traced; });
    graph.add_effects(id, found->flags, found->facts);
    traced.push_back(id);
  }
  if (!traced.empty()) graph.mark_traced(traced);
  return !traced.empty();
}

// Returns whether there are any.
bool SettingHelpers::add_first_reads(CallGraph& graph) const {
  bool any = false;
  for (const auto& [function, order] : orders_) {
    const std::vector<Fact> reads = order.first_reads([&](std::string_view name) {
      return graph.facts_of(graph.id_of({Reach::Function, name}));
    });
    graph.add_effects(function, 0, reads);
    any |= !reads.empty();
  }
  return any;
}

// For the calls in clients' requests.
void SettingHelpers::keep_helpers(CallGraph& graph) {
  for (const Id id : graph.with_any(kUntraceable)) {
    if (CallGraph::reach_of(id) != Reach::Function) continue;
    if (auto kept = sources_.find(graph.name_of(id))) graph.helper(id).sources = std::move(kept);
  }
  for (auto& [name, templates] : templates_)
    graph.helper(graph.id_of({Reach::Function, name})).templates = std::move(templates);
}

}  // namespace cistern
