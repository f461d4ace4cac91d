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

// A string that such a body may run.
void scan_dynamic_sql(std::string_view sql, SqlEffects& effects);

}  // namespace cistern
