#pragma once

#include <span>

#include "pooler/sql/constants.h"

namespace cistern {

// SQL or PL/pgSQL with a string in place of each parameter and variable that can have only one
// value. It is for scanning, and may not be fit to run.
std::string with_constants(std::string_view code, std::span<const NamedValue> parameters);

}  // namespace cistern
