#pragma once

#include <string_view>

#include "pooler/sql/dialect.h"
#include "pooler/sql/effects.h"

// Reads SQL for what it may do to its session. Each function adds to `effects`, and allocates only
// for names that `effects` has no room for.

namespace cistern {

// A client's request.
void scan_sql(std::string_view sql, const Dialect& dialect, SqlEffects& effects);

// The body of a function in SQL or PL/pgSQL.
void scan_body(std::string_view body, SqlEffects& effects);

// The body of a function in another language, whose SQL is in its strings.
void scan_foreign_body(std::string_view body, SqlEffects& effects);

// Text that is passed to code which runs dynamic SQL, and so may be SQL or a name. As it may also
// be mere data, nothing in it pins.
void scan_argument(std::string_view text, SqlEffects& effects);
// Does that for each string in `sql`.
void scan_arguments(std::string_view sql, const Dialect& dialect, SqlEffects& effects);

}  // namespace cistern
