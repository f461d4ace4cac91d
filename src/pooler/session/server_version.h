#pragma once

#include <charconv>
#include <string_view>

namespace cistern {

// The oldest PostgreSQL on which the pooler's own SQL for session tracking runs.
constexpr int kOldestTrackedVersion = 12;

// The number that starts a reported server_version, or 0 if none does: 9 for "9.6.24", 18 for
// "18beta1", 15 for "15.4 (Debian 15.4-1)".
inline int major_version(std::string_view server_version) {
  int major = 0;
  std::from_chars(server_version.begin(), server_version.end(), major);
  return major;
}

// Whether the server is a pooler's console, which reports that pooler's version. It has no session
// state, and takes neither SQL nor the extended protocol.
inline bool is_console_version(std::string_view server_version) {
  return server_version.ends_with("/bouncer");
}

}  // namespace cistern
