#include <cstdio>

#include "pooler/app/check.h"
#include "pooler/app/init.h"
#include "pooler/app/run.h"

int main(int argc, char** argv) {
  using Action = cistern::CommandLine::Action;
  const auto command_line = cistern::parse_command_line(argc, argv);
  if (!command_line) {
    std::fprintf(stderr, "cistern: %s\nTry \"cistern --help\".\n", command_line.error().c_str());
    return 1;
  }
  switch (command_line->action) {
    case Action::ShowHelp: return std::fputs(cistern::usage().c_str(), stdout) < 0 ? 1 : 0;
    case Action::ShowVersion: return cistern::show_version();
    case Action::Check: return cistern::check(*command_line);
    case Action::Health: return cistern::check_health(*command_line);
    case Action::Init: return cistern::init(*command_line);
    case Action::Run: break;
  }
  return cistern::run(*command_line);
}
