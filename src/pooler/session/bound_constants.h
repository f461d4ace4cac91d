#pragma once

#include "pooler/sql/constants.h"

namespace cistern {

// A Bind's values, where the server is sure to read them as just that short text. `types` and
// `bind` are the fields of the Parse after its SQL, and of the Bind after its names.
ArgumentList bound_constants(std::string_view sql, std::string_view types, std::string_view bind);

}  // namespace cistern
