#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "pooler/config/values.h"

namespace cistern {

// What %h, %p, %d and %u stand for in a command.
struct LoginNames {
  std::string host;
  std::string port;
  std::string dbname;
  std::string user;

  auto operator<=>(const LoginNames&) const = default;
};

// Splits a command into a program and its arguments at blanks outside quotes, and then fills in the
// names, so that no name can make or end an argument, or pass for an option. Empty text gives no
// words.
values::Parsed<std::vector<std::string>> expand_command(std::string_view command,
                                                        const LoginNames& names);

}  // namespace cistern
