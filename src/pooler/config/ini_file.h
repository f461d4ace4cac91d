#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "pooler/config/problem.h"

namespace cistern {

enum class IniSection : std::uint8_t { Main, Databases, Users, Peers, Classes };

struct IniEntry {
  IniSection section;
  std::string key;    // without quotes
  std::string value;  // the rest of the line, trimmed: only its type can say where a comment starts
  Origin origin;
};

// The `key = value` lines of a file and of those that it includes, in order.
std::vector<IniEntry> read_ini(const std::string& path, Problems& errors);

}  // namespace cistern
