#pragma once

#include <expected>
#include <string>
#include <utility>

namespace cistern::insights {

// A value, or a message for the user that names the cause and, where it can, the remedy.
template <typename T = void>
using Result = std::expected<T, std::string>;

inline std::unexpected<std::string> failure(std::string message) {
  return std::unexpected(std::move(message));
}

}  // namespace cistern::insights
