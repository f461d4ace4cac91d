#include "pooler/catalog/setting_templates.h"

#include <absl/strings/str_replace.h>
#include <fmt/format.h>

#include <algorithm>

#include "pooler/config/text.h"
#include "pooler/sql/scanner.h"
#include "pooler/sql/text.h"
#include "pooler/sql/variables.h"

namespace cistern {
namespace {

// With its dot it passes for a custom setting's name, or for any part of one.
constexpr std::string_view kPlaceholder = "_cistern.parameter";
// Helpers that call one another could otherwise multiply them.
constexpr std::size_t kMostNamedSettings = 256;

std::string placeholder_for(std::size_t place) { return fmt::format("{}{}_", kPlaceholder, place); }

// Nothing if a part of the name is not known.
std::optional<std::string> filled_in(const std::string& name, const ArgumentList& parameters) {
  std::vector<std::pair<std::string, std::string>> parts;
  for (std::size_t i = 0; i < parameters.size(); ++i) {
    std::string placeholder = placeholder_for(i);
    if (!name.contains(placeholder)) continue;
    const std::optional<std::string>& value = parameters[i].value;
    if (!value) return std::nullopt;
    parts.emplace_back(std::move(placeholder), text::to_lower(*value));
  }
  std::string whole = absl::StrReplaceAll(name, parts);
  std::erase(whole, '"');  // which format's %I puts round a placeholder
  return is_custom_setting(whole) ? std::optional(std::move(whole)) : std::nullopt;
}

void add_in_order(Fact::Kind kind, std::string name, SqlEffects& found) {
  using enum Fact::Kind;
  if (found.facts.size() >= kMostNamedSettings || found.has(Defines, name) || found.has(Sets, name))
    return;
  if (kind == Defines || kind == Sets)
    return found.add_setting(std::move(name), kind == Defines, true);
  found.add({kind, true, std::move(name)});
}

bool gives_setting_as_it_is(const FunctionCall& call, TemplateFinder find) {
  if (call.function == "current_setting")
    return call.arguments.size() == 2 && call.arguments[1].value == "true";
  const SettingTemplates* templates = find(call.function);
  return templates != nullptr && std::ranges::all_of(*templates, &SettingTemplate::returns_setting);
}

}  // namespace

FunctionSettings template_of(const Source& source, TemplateFinder find) {
  ArgumentList parameters = source.signature.parameters;
  for (std::size_t i = 0; i < parameters.size(); ++i)
    parameters[i].value = as_constant(placeholder_for(i), source.signature.types[i]);
  // A wrong name here costs a server at worst.
  const std::string code =
      with_constants(source.body, parameters, {.function = source.name, .ignores_columns = true});
  SqlEffects scanned;
  scan_body(code, scanned);
  const std::vector<FunctionCall> calls = calls_in(code, [&](std::string_view name) {
    return name == "current_setting" || name == "set_config" || find(name) != nullptr;
  });
  for (Fact& fact : settings_named_by(calls, find)) scanned.add(std::move(fact));

  FunctionSettings found{.open = {.signature = source.signature}};
  found.open.returns_setting = calls.size() == 1 && only_returns_call(code, calls[0].function) &&
                               gives_setting_as_it_is(calls[0], find);
  for (Fact& fact : scanned.facts) {
    using enum Fact::Kind;
    if (fact.kind != Reads && fact.kind != ReadsFirst && fact.kind != Defines) continue;
    (fact.text.contains(kPlaceholder) ? found.open.facts : found.constant)
        .push_back(std::move(fact));
  }
  return found;
}

std::vector<Fact> settings_named_by(std::span<const FunctionCall> calls, TemplateFinder find) {
  SqlEffects found;
  for (const FunctionCall& call : calls) {
    // This shows only the order. What it sets is known from the caller's own text.
    if (call.function == "set_config" && !call.arguments.empty())
      add_in_order(Fact::Kind::Sets, text::to_lower(call.arguments[0].value.value_or("")), found);
    const SettingTemplates* templates = find(call.function);
    if (templates == nullptr) continue;
    for (const SettingTemplate& each : *templates) {
      if (call.takes_empty_as_null && each.returns_setting) continue;
      const auto parameters = each.signature.given(call.arguments);
      if (!parameters) continue;
      for (const Fact& fact : each.facts) {
        if (auto name = filled_in(fact.text, *parameters))
          add_in_order(fact.kind, std::move(*name), found);
      }
    }
  }
  std::erase_if(found.facts, [](const Fact& fact) { return fact.kind == Fact::Kind::Sets; });
  return std::move(found.facts);
}

}  // namespace cistern
