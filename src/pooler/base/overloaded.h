#pragma once

namespace cistern {

// For std::visit, with a lambda for each alternative.
template <typename... Cases>
struct Overloaded : Cases... {
  using Cases::operator()...;
};

}  // namespace cistern
