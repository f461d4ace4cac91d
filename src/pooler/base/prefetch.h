#pragma once

#include <cstddef>

namespace cistern {

// Starts to fetch all of an object. Beside a database, a connection's memory has left the cache by
// its next event, and the misses are cheaper together than one after another.
template <typename Object>
void prefetch(const Object& object) {
  constexpr std::size_t kLine = 64;
  const auto* bytes = reinterpret_cast<const char*>(&object);
  for (std::size_t at = 0; at < sizeof(Object); at += kLine) __builtin_prefetch(bytes + at);
}

}  // namespace cistern
