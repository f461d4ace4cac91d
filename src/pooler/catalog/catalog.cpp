#include "pooler/catalog/catalog.h"

#include <fmt/format.h>

#include <algorithm>

#include "pooler/config/text.h"

namespace cistern {

using namespace effect;

std::size_t CatalogVersions::rows_in(std::string_view version) {
  return text::whole_number<std::uint32_t>(text::take_until(version, " ")).value_or(0);
}

std::optional<ArgumentList> Signature::given(const ArgumentList& arguments) const {
  if (arguments.size() > parameters.size() || arguments.size() < required) return std::nullopt;
  ArgumentList values = parameters;
  for (std::size_t i = 0; i < arguments.size(); ++i) {
    const std::string& name = arguments[i].name;
    const auto parameter = name.empty() ? values.begin() + static_cast<std::ptrdiff_t>(i)
                                        : std::ranges::find(values, name, &NamedValue::name);
    if (parameter == values.end()) return std::nullopt;
    parameter->value = arguments[i].value;
  }
  for (std::size_t i = 0; i < values.size(); ++i) {
    std::optional<std::string>& value = values[i].value;
    if (value) value = as_constant(*value, types[i]);
  }
  return values;
}

void Traits::add_to(SqlEffects& effects) const {
  effects.culprits.insert(effects.culprits.end(), culprits.begin(), culprits.end());
  effects.flags |= flags & ~kOfReads;
  for (const Fact& fact : facts) effects.add(fact);
}

std::array<const Traits*, 3> NameEntry::reached_by(Mentions::Use use) const {
  const auto of = [this](Reach reach) { return traits[index_of(reach)].get(); };
  switch (use) {
    case Mentions::Use::Call: return {of(Reach::Function), of(Reach::Type)};
    case Mentions::Use::Read: return {of(Reach::Read)};
    case Mentions::Use::Write: return {of(Reach::Write)};
    case Mentions::Use::Insert: return {of(Reach::Insert)};
    case Mentions::Use::Maybe:
      return {of(Reach::Read), of(Reach::Type), takes_row ? of(Reach::Function) : nullptr};
    case Mentions::Use::Schema: break;
  }
  return {};
}

void NameEntry::add_to(SqlEffects& effects, Mentions::Use use) const {
  for (const Traits* reached : reached_by(use)) {
    if (reached != nullptr) reached->add_to(effects);
  }
}

bool NameEntry::does_anything(Mentions::Use use) const {
  return std::ranges::any_of(reached_by(use), [](const Traits* each) {
    return each != nullptr && each->touches_session();
  });
}

Flags NameEntry::flags_of(Mentions::Use use) const {
  Flags flags = 0;
  for (const Traits* reached : reached_by(use)) flags |= reached != nullptr ? reached->flags : 0;
  return flags;
}

const Helper* NameEntry::helper() const {
  const auto& function = traits[index_of(Reach::Function)];
  return function ? function->helper.get() : nullptr;
}

std::string describe_state(const Traits& traits) {
  std::vector<std::string> parts;
  for (const Fact& fact : traits.facts) {
    if (fact.kind == Fact::Kind::Sets) parts.push_back("setting " + fact.text);
  }
  const bool opaque = (traits.flags & kDynamicSql) != 0;
  const auto note = [&](Flags flags, const char* words) {
    if ((traits.flags & flags & (opaque ? ~kOpaque : ~Flags{})) != 0) parts.emplace_back(words);
  };
  if (parts.empty()) note(kSettings, "settings");
  note(kTempObjects, "temporary objects");
  note(kAdvisoryLocks, "advisory locks");
  note(kHeldCursors, "cursors");
  note(kLinks, "dblink connections");
  note(kChannels, "channels");
  note(kStatements, "prepared statements");
  note(kUntraceable, "a setting with a computed name, or a seed");
  note(kHiddenLoad, "a library");
  note(kPrivateState, "state of its own");
  note(kFoldsSession, "plans that keep a value");
  note(kBindsTypes, "types that depend on search_path");
  if (opaque) parts.emplace_back("unknown: its code cannot be read in advance");
  return fmt::format("{}", fmt::join(parts, ", "));
}

std::string_view describe_handling(const Traits& traits) {
  if (traits.helper && traits.helper->sources && (traits.flags & kLasting) == kUntraceable)
    return "pins the client, unless its arguments name the setting";
  if ((traits.flags & kLasting) != 0) return "pins the client";
  if ((traits.flags & kDynamicSql) != 0) return "probes for everything";
  if ((traits.flags & kPins) != 0) return "probes, and pins while it exists";
  if ((traits.flags & kProbed) != 0) return "probes, and carries it along";
  if ((traits.flags & kBindsTypes) != 0) return "keeps a server to one search_path";
  return "discards plans between clients";
}

}  // namespace cistern
