#pragma once

#include <map>

#include "pooler/catalog/call_graph.h"
#include "pooler/catalog/call_order.h"
#include "pooler/catalog/source_store.h"
#include "pooler/sql/arguments.h"
#include "pooler/sql/calls.h"

namespace cistern {

// Follows the names of settings through the functions of a CallGraph. It collects sources and calls
// while a catalog is read, since only its end shows which functions are helpers.
class SettingHelpers {
 public:
  using Id = CallGraph::Id;

  SourceStore& sources() { return sources_; }
  void add_order(Id function, CallOrder order);
  // Notes the constants that `code` gives to functions.
  void add_calls(Id caller, std::string_view code);

  // Propagates the effects in a graph that has just been linked, along with the settings that its
  // code reads and makes through helpers.
  void propagate(CallGraph& graph) &&;

 private:
  const SettingTemplates* templates_of(std::string_view function) const;
  void add_passed_settings(CallGraph& graph) const;
  void make_templates(CallGraph& graph);
  bool make_template(CallGraph& graph, Id function);
  void fill_templates(CallGraph& graph) const;
  void rule_out_sources(const CallGraph& graph);
  bool trace_settings(CallGraph& graph) const;
  bool add_first_reads(CallGraph& graph) const;
  void keep_helpers(CallGraph& graph);

  SourceStore sources_;
  std::vector<std::pair<Id, CallOrder>> orders_;
  // Each with its callers, as thousands of tables may have one policy.
  std::map<PassedSetting, std::vector<Id>> passed_;
  std::map<std::vector<FunctionCall>, std::vector<Id>> calls_;
  std::map<std::string, SettingTemplates, std::less<>> templates_;
};

}  // namespace cistern
