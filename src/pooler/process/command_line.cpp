#include "pooler/process/command_line.h"

#include <fmt/core.h>
#include <getopt.h>

#include <array>
#include <string_view>

namespace cistern {
namespace {

constexpr int kCheckOption = 256;
constexpr int kConnectOption = 257;
constexpr int kHealthOption = 258;

constexpr std::array<option, 11> kLongOptions{{
    {"check", no_argument, nullptr, kCheckOption},
    {"connect", no_argument, nullptr, kConnectOption},
    {"daemon", no_argument, nullptr, 'd'},
    {"health", no_argument, nullptr, kHealthOption},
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
  const bool is_long = letter == 0 || letter >= kCheckOption ||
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
      case kConnectOption: line.connect = true; break;
      case kHealthOption: line.action = Action::Health; break;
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
  if (line.connect && line.action != Action::Check)
    return std::unexpected("--connect goes with --check");
  if (optind >= argc) return line;
  if (line.action == Action::Run && std::string_view(argv[optind]) == "init") {
    if (optind + 2 < argc) return std::unexpected("init takes one URL");
    return CommandLine{.action = Action::Init, .url = optind + 1 < argc ? argv[optind + 1] : ""};
  }
  if (*argv[optind] == '\0') return std::unexpected("the configuration file's name is empty");
  // As a file's name it would be logged, with its password.
  if (std::string_view(argv[optind]).contains("://"))
    return std::unexpected("give a URL in the variable DATABASE_URL, not as an argument");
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
  DATABASE_URL=postgres://USER:PASSWORD@HOST/DATABASE cistern [OPTION]...
  cistern init [URL]   look at a server, and write a configuration for it here

A variable such as CISTERN_POOL_MODE sets any setting, and wins over the file.

Options:
      --check        report every problem in the configuration, then exit
      --connect      with --check, also log in to each database
      --health       exit with 0 if the running pooler answers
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
