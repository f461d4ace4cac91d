#pragma once

#include <expected>
#include <string>

namespace cistern {

// PgBouncer's flags, and --check.
struct CommandLine {
  enum class Action { Run, Check, ShowVersion, ShowHelp };

  Action action = Action::Run;
  std::string config_file;  // never empty for Run and Check
  std::string user;         // -u, which beats the `user` setting
  int verbose = 0;          // how many -v
  bool daemon = false;
  bool quiet = false;
  bool reboot = false;
};

// May reorder `argv`. Not thread-safe.
std::expected<CommandLine, std::string> parse_command_line(int argc, char** argv);

// The text for --help.
std::string usage();

}  // namespace cistern
