#pragma once

#include <absl/functional/function_ref.h>

#include <span>

#include "pooler/catalog/catalog.h"
#include "pooler/sql/calls.h"

// Finds the settings that are read, or set for a transaction, through helpers such as `get(name)`.
// Such calls are too frequent for a SettingTracer, so a helper's source is scanned only as the
// catalog is read, with placeholders for its parameters. A call then just fills those in.

namespace cistern {

// Null if the function is no such helper.
using TemplateFinder = absl::FunctionRef<const SettingTemplates*(std::string_view function)>;

struct FunctionSettings {
  SettingTemplate open;        // those whose names depend on its arguments
  std::vector<Fact> constant;  // the others
};
FunctionSettings template_of(const Source& source, TemplateFinder find);

// The Fact::Reads, ReadsFirst and Defines of calls that run in this order.
std::vector<Fact> settings_named_by(std::span<const FunctionCall> calls, TemplateFinder find);

}  // namespace cistern
