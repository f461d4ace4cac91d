#include "pooler/process/command_line.h"

#include <fmt/core.h>
#include <getopt.h>

#include <array>
#include <string_view>

namespace cistern {
namespace {

constexpr int kCheckOption = 256;

constexpr std::array<option, 9> kLongOptions{{
    {"check", no_argument, nullptr, kCheckOption},
    {"daemon", no_argument, nullptr, 'd'},
    {"help", no_argument, nullptr, 'h'},
    {"quiet", no_argument, nullptr, 'q'},
    {"reboot", no_argument, nullptr, 'R'},
    {"user", required_argument, nullptr, 'u'},
    {"verbose", no_argument, nullptr, 'v'},
    {"version", no_argument, nullptr, 'V'},
    {},
}};

constexpr const char* kShortOptions = ":dhqRu:vV";

// `word` is the last argument that getopt_long has passed. In the middle of a group such as -xd it
// has not yet passed the one at fault, but then `letter` is no option's.
std::string unknown_option(int letter, std::string_view word) {
  const bool is_long = letter == 0 || letter == kCheckOption ||
                       (letter != ':' && std::string_view(kShortOptions).contains(char(letter)));
  return is_long ? fmt::format("unknown option {}", word)
                 : fmt::format("unknown option -{}", static_cast<char>(letter));
}

}  // namespace

std::expected<CommandLine, std::string> parse_command_line(int argc, char** argv) {
  using Action = CommandLine::Action;
  CommandLine line;
  optind = 0;  // starts afresh
  for (int found;
       (found = getopt_long(argc, argv, kShortOptions, kLongOptions.data(), nullptr)) != -1;) {
    switch (found) {
      case kCheckOption: line.action = Action::Check; break;
      case 'd': line.daemon = true; break;
      case 'h': return CommandLine{.action = Action::ShowHelp};
      case 'q': line.quiet = true; break;
      case 'R': line.reboot = true; break;
      case 'u': line.user = optarg; break;
      case 'v': ++line.verbose; break;
      case 'V': return CommandLine{.action = Action::ShowVersion};
      case ':': return std::unexpected(fmt::format("{} needs a user name", argv[optind - 1]));
      default: return std::unexpected(unknown_option(optopt, argv[optind - 1]));
    }
  }
  if (optind >= argc || *argv[optind] == '\0') {
    return std::unexpected("no configuration file given");
  }
  if (optind + 1 < argc) {
    return std::unexpected(
        fmt::format("unexpected argument {}: give one configuration file", argv[optind + 1]));
  }
  line.config_file = argv[optind];
  return line;
}

std::string usage() {
  return R"(cistern is a connection pooler for PostgreSQL.

Usage:
  cistern [OPTION]... CONFIG_FILE

Options:
      --check        report every problem in the configuration, then exit
  -d, --daemon       run in the background; needs pidfile, and logfile or syslog
  -q, --quiet        do not log to stderr
  -R, --reboot       take over from the running process
  -u, --user=NAME    run as this operating system user
  -v, --verbose      log debug lines
  -V, --version      show the version, then exit
  -h, --help         show this help, then exit
)";
}

}  // namespace cistern
