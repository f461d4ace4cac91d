#pragma once

#include <absl/strings/string_view.h>

#include <string_view>

namespace cistern {

// Debian builds Abseil with a string_view of its own.
inline absl::string_view to_absl(std::string_view text) { return {text.data(), text.size()}; }
inline std::string_view from_absl(absl::string_view text) { return {text.data(), text.size()}; }

}  // namespace cistern
