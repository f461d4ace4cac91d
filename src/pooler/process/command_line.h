#pragma once

#include <expected>
#include <string>

namespace cistern {

// PgBouncer's flags, and Cistern's own commands.
struct CommandLine {
  enum class Action { Run, Check, Health, Init, ShowVersion, ShowHelp };

  Action action = Action::Run;
  std::string config_file;  // if empty, the environment must give the configuration
  std::string url;          // for Init; if empty, DATABASE_URL
  std::string user;         // -u, which beats the `user` setting
  int verbose = 0;          // how many -v
  bool daemon = false;
  bool quiet = false;
  bool reboot = false;
  bool connect = false;  // for Check
};

// May reorder `argv`. Not thread-safe.
std::expected<CommandLine, std::string> parse_command_line(int argc, char** argv);

// The text for --help.
std::string usage();

}  // namespace cistern
