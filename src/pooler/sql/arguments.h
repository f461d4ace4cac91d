#pragma once

#include <string_view>

#include "pooler/sql/dialect.h"
#include "pooler/sql/effects.h"

// Reads strings that may end up in dynamic SQL. Each function adds to `effects`.

namespace cistern {

// Text that is passed to code which runs dynamic SQL, and so may be SQL or a name. As it may also
// be mere data, only the functions that it names can pin.
void scan_argument(std::string_view text, SqlEffects& effects);
// Does that for each string in a request, and for each string in one of those, as in a DO block.
void scan_arguments(std::string_view sql, const Dialect& dialect, SqlEffects& effects);
// Does that for each string in a body of code, but for its messages.
void scan_strings(std::string_view body, SqlEffects& effects);

// The body of a function in another language, whose SQL is in its strings.
void scan_foreign_body(std::string_view body, SqlEffects& effects);

}  // namespace cistern
