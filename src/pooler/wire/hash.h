#pragma once

#include <cstdint>
#include <string_view>

namespace cistern {

// The same in every process and release, unlike Abseil's and the standard library's. Use it for
// any hash that a session keeps, as a live upgrade hands those over.
std::uint64_t stable_hash(std::string_view bytes, std::uint64_t seed = 0);

}  // namespace cistern
