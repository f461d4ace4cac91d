#pragma once

#include <expected>
#include <string>

namespace cistern {

// Becomes `name` for good, with its groups. Works for root, and for that user already.
std::expected<void, std::string> switch_user(const std::string& name);

}  // namespace cistern
