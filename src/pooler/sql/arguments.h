#pragma once

#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "pooler/sql/dialect.h"
#include "pooler/sql/effects.h"

// Reads strings that may end up in dynamic SQL. Each function adds to `effects`.

namespace cistern {

// Text that is passed to code which runs dynamic SQL, and so may be SQL or a name. As it may also
// be mere data, nothing in it pins. A name becomes a Fact::Executes or a Fact::MaySet.
void scan_argument(std::string_view text, SqlEffects& effects);
// Does that for each string in a request, and for each string in one of those, as in a DO block.
void scan_arguments(std::string_view sql, const Dialect& dialect, SqlEffects& effects);
// Does that for each string in a body of code, but for its messages.
void scan_strings(std::string_view body, SqlEffects& effects);

// Whether it is short, and has only the characters of a plain name with its schema or prefix.
bool is_one_name(std::string_view text);

// A call's argument that may be a custom setting's name.
struct PassedSetting {
  std::string function;
  std::string name;

  auto operator<=>(const PassedSetting&) const = default;
};
// Those of the calls in `sql`, whose $1 is `parameters[0]`. A value may have a dot too, so they are
// only each call's first, and those that share its prefix.
std::vector<PassedSetting> passed_settings(std::string_view sql, bool standard_strings,
                                           std::span<const std::string_view> parameters = {});
// Adds what a function with these flags does with such a name.
void add_passed_setting(const std::string& name, effect::Flags of_function, SqlEffects& effects);

// Whether it is a Fact::Executes or MaySet.
bool is_bare_name(const Fact& fact);
inline std::string_view without_schema(std::string_view name) {
  return name.substr(name.rfind('.') + 1);
}
// For effect::kComputesName: takes each such name for a function's.
void add_calls_by_name(SqlEffects& effects);
// The effect::kComputesName and kComputesStatement of dynamic SQL, with % for each part put in.
effect::Flags computed_names(std::string_view sql);

// The body of a function in another language, whose SQL is in its strings.
void scan_foreign_body(std::string_view body, SqlEffects& effects);

}  // namespace cistern
