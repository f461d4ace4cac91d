#pragma once

#include <string_view>

namespace cistern {

// Whether code in a language such as PL/Python uses variables of its interpreter that outlast
// the call. No probe finds those, and nothing resets them.
bool keeps_variables(std::string_view language, std::string_view source);

}  // namespace cistern
