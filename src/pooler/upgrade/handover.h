#pragma once

#include <expected>
#include <string>

namespace cistern {

// Raise this with any change to what is handed over. A process takes over only from its own
// version.
constexpr unsigned kHandoverVersion = 2;

// The classes whose state goes to a new process have this as a friend, and so what is nested in it.
struct Handover {
  template <typename T = void>
  using Result = std::expected<T, std::string>;

  struct Format;   // which fields are handed over
  class Settler;   // brings the old process to a point where they are all of its state
  class Saver;     // writes them
  class Restorer;  // makes the new process from them
};

}  // namespace cistern
