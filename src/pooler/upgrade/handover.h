#pragma once

#include <expected>
#include <string>

namespace cistern {

// Raise this when a release writes something that earlier ones must not skip. A process reads every
// version up to its own.
constexpr unsigned kHandoverVersion = 1;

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
