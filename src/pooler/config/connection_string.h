#pragma once

#include <functional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "pooler/config/values.h"

namespace cistern {

// One option that a connection string may hold.
struct ConnectionOption {
  std::string_view name;
  std::function<values::Outcome(std::string_view value)> set;
  bool free_text = false;  // so ; and # are part of the value
};

// Reads `name=value name='quoted value'`, calling each option's `set`. Returns all that is wrong.
std::vector<std::string> read_connection_string(std::string_view text,
                                                std::span<const ConnectionOption> options);

// In any letter case; null if there is none.
const ConnectionOption* find_option(std::span<const ConnectionOption> options,
                                    std::string_view name);

}  // namespace cistern
