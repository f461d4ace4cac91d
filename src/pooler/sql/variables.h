#pragma once

#include <span>

#include "pooler/sql/constants.h"

namespace cistern {

struct VariableScope {
  std::string_view function;     // whose name may qualify a parameter
  bool ignores_columns = false;  // takes a name for a variable even where it may be a column's
};

// SQL or PL/pgSQL with a string in place of each parameter and variable that can have only one
// value. It is for scanning, and may not be fit to run.
std::string with_constants(std::string_view code, std::span<const NamedValue> parameters,
                           const VariableScope& scope = {});

}  // namespace cistern
