#include "pooler/catalog/call_order.h"

#include <algorithm>
#include <set>

#include "pooler/config/text.h"

namespace cistern {
namespace {

bool sets_setting(const Fact& fact) {
  return fact.kind == Fact::Kind::Sets || fact.kind == Fact::Kind::Defines;
}

}  // namespace

CallOrder::CallOrder(std::string_view body, const SqlEffects& effects) {
  effects.mentions.for_each([this](Mentions::Use use, std::string_view name) {
    if (use == Mentions::Use::Call) calls_.emplace_back(name);
  });
  for (const Fact& fact : effects.facts) {
    if (!sets_setting(fact)) continue;
    const bool is_quoted = text::to_lower(body).contains('\'' + fact.text + '\'');
    (is_quoted ? set_by_call_ : set_by_command_).push_back(fact.text);
  }
}

std::vector<Fact> CallOrder::first_reads(
    absl::FunctionRef<std::vector<Fact>(std::string_view)> facts_of) const {
  std::set<std::string> set(set_by_command_.begin(), set_by_command_.end());
  std::set<std::string> read;
  std::vector<Fact> found;
  const auto note_set = [&](const std::string& name) {
    if (set.insert(name).second && read.contains(name))
      found.push_back({Fact::Kind::ReadsFirst, true, name});
  };
  for (const std::string& call : calls_) {
    if (call == "set_config") std::ranges::for_each(set_by_call_, note_set);
    const std::vector<Fact> facts = facts_of(call);
    for (const Fact& fact : facts) {
      if (sets_setting(fact)) note_set(fact.text);
    }
    for (const Fact& fact : facts) {
      if (fact.kind == Fact::Kind::Reads) read.insert(fact.text);
    }
  }
  return found;
}

}  // namespace cistern
