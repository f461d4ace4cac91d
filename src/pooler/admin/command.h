#pragma once

#include <expected>
#include <string>
#include <string_view>
#include <vector>

namespace cistern {

// A console command, taken apart.
struct Command {
  std::string verb;  // in lower case; empty for an empty query
  // With quotes removed. Those of SET are the key and the value.
  std::vector<std::string> arguments;

  bool operator==(const Command&) const = default;
};

// The error says what is wrong, and never repeats a value.
std::expected<Command, std::string> parse_command(std::string_view text);

}  // namespace cistern
