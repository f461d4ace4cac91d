#pragma once

#include <optional>
#include <string>
#include <string_view>

#include "pooler/session/parameters.h"

namespace cistern {

// Converts text from a session's server_encoding to its client_encoding, both of which `reported`
// names. Nothing means that the client's encoding lacks one of the characters.
std::optional<std::string> to_client_encoding(std::string_view text, const Parameters& reported);

}  // namespace cistern
