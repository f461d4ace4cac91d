#include "pooler/sql/effects.h"

#include <algorithm>
#include <array>

#include "pooler/config/text.h"
#include "pooler/sql/text.h"

namespace cistern {

bool reads_constants(std::string_view name) {
  static constexpr auto kNames = std::to_array<std::string_view>(
      {"array_nulls", "backslash_quote", "client_encoding", "datestyle", "intervalstyle",
       "lc_monetary", "standard_conforming_strings", "timezone", "transform_null_equals",
       "xmloption"});
  return std::ranges::binary_search(kNames, name);
}

effect::Flags effect_of_setting(std::string_view name) {
  using namespace effect;
  if (name == "seed") return kUntraceable;  // the state of random() cannot be read
  if (name == "temp_buffers") return kNeedsFreshTemp;
  if (name == "search_path") return kMovesNames;
  if (name == "role" || name == "session_authorization") return kAffectsPlans | kMovesNames;
  if (is_custom_setting(name)) return kAffectsPlans;
  const bool lexes = name == "client_encoding" || name == "standard_conforming_strings";
  return (reads_constants(name) ? kAffectsParsing : 0) | (lexes ? kAffectsLexing : 0);
}

bool SqlEffects::has(Fact::Kind kind, std::string_view text) const {
  return std::ranges::any_of(facts, [&](auto& it) { return it.kind == kind && it.text == text; });
}

const Culprit* SqlEffects::culprit_of(effect::Flags any) const {
  const Culprit* guess = nullptr;
  for (const Culprit& culprit : culprits) {
    if ((culprit.kinds & any) == 0) continue;
    if ((culprit.kinds & effect::kDynamicSql) == 0) return &culprit;
    if (guess == nullptr) guess = &culprit;
  }
  return guess;
}

void SqlEffects::clear() {
  flags = 0;
  set_commands = 0;
  mentions.clear();
  facts.clear();
  setting_arguments.clear();
  statements.clear();
  resets.clear();
  culprits.clear();
}

// A long script repeats itself, and mostly soon.
void SqlEffects::add(Fact fact) {
  constexpr std::size_t kMostLooks = 256;
  const auto recent = facts.end() - std::min(facts.size(), kMostLooks);
  if (std::find(recent, facts.end(), fact) == facts.end()) facts.push_back(std::move(fact));
}

void SqlEffects::merge(const SqlEffects& other) {
  flags |= other.flags;
  mentions.merge(other.mentions);
  for (const Fact& fact : other.facts) add(fact);
  statements.insert(statements.end(), other.statements.begin(), other.statements.end());
  culprits.insert(culprits.end(), other.culprits.begin(), other.culprits.end());
}

void SqlEffects::add_setting(std::string name, bool local, bool indirect) {
  flags |= effect_of_setting(name) | (local ? 0 : effect::kNamedSettings);
  if (local && !is_custom_setting(name)) return;
  if (has(Fact::Kind::Reads, name)) add({Fact::Kind::ReadsFirst, indirect, name});
  add({local ? Fact::Kind::Defines : Fact::Kind::Sets, indirect, std::move(name)});
}

void SqlEffects::add_choice(std::string_view setting, std::string text) {
  if ((effect_of_setting(setting) & effect::kMovesNames) == 0) return;
  add({setting == "search_path" ? Fact::Kind::Path : Fact::Kind::Role, false, std::move(text)});
}

void SqlEffects::add_set_config(std::string_view name, bool local, bool indirect) {
  add_setting(text::to_lower(name), local, indirect);
  // Only the server's list can tell whether a built-in setting was really set, or could be.
  if (!local && !is_custom_setting(name)) flags |= effect::kAnySetting;
}

}  // namespace cistern
