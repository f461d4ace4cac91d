#pragma once

#include "pooler/config/setup.h"

namespace cistern {

// Cistern's container image sets it to `auto`.
inline constexpr std::string_view kImitateVariable = "CISTERN_IMITATE";

// Reads the variables, and takes the defaults, of the PgBouncer image that this variable names.
// Returns false if it names none. docs/getting-started/containers.md lists them.
bool imitate_other_image(Setup& setup, const Variables& variables, Problems& errors);

}  // namespace cistern
