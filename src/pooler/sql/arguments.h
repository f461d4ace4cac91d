#pragma once

#include <string_view>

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

// Whether it is one of those two.
bool is_bare_name(const Fact& fact);
inline std::string_view without_schema(std::string_view name) {
  return name.substr(name.rfind('.') + 1);
}
// For effect::kComputesName: takes each such name for a function's.
void add_calls_by_name(SqlEffects& effects);
// Whether dynamic SQL, with % for each part that is put in, has effect::kComputesName.
bool computes_name(std::string_view sql);

// The body of a function in another language, whose SQL is in its strings.
void scan_foreign_body(std::string_view body, SqlEffects& effects);

}  // namespace cistern
