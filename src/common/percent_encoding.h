#pragma once

#include <optional>
#include <string_view>

namespace cistern {

// If `text` starts with % and two hexadecimal digits, removes those and returns their byte.
std::optional<char> take_percent_escape(std::string_view& text);

}  // namespace cistern
