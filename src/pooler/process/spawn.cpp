#include "pooler/process/spawn.h"

#include <fmt/core.h>
#include <spawn.h>
#include <sys/auxv.h>
#include <sys/wait.h>
#include <unistd.h>

#include <system_error>
#include <vector>

namespace cistern {

std::expected<void, std::string> spawn_successor(const CommandLine& command_line) {
  // NOLINTNEXTLINE(performance-no-int-to-ptr): the kernel gives the address as a number.
  const auto* path = reinterpret_cast<const char*>(getauxval(AT_EXECFN));
  std::vector<const char*> arguments{path, "-R"};
  if (command_line.quiet) arguments.push_back("-q");
  arguments.insert(arguments.end(), command_line.verbose, "-v");
  if (!command_line.user.empty()) {
    arguments.insert(arguments.end(), {"-u", command_line.user.c_str()});
  }
  if (!command_line.config_file.empty())
    arguments.insert(arguments.end(), {"--", command_line.config_file.c_str()});
  arguments.push_back(nullptr);

  std::vector<char*> environment;
  for (char** each = environ; *each != nullptr; ++each) {
    // It would tell the new process that systemd's watchdog is another's to answer.
    if (!std::string_view(*each).starts_with("WATCHDOG_PID=")) environment.push_back(*each);
  }
  environment.push_back(nullptr);

  // Through a child that exits at once, so that the service manager becomes the parent: it sees
  // only its own children end.
  const pid_t child = fork();
  if (child == 0) {
    _exit(posix_spawn(nullptr, path, nullptr, nullptr, const_cast<char**>(arguments.data()),
                      environment.data()));
  }
  int status = 0;
  const bool waited = child > 0 && TEMP_FAILURE_RETRY(waitpid(child, &status, 0)) == child;
  const int error = waited ? WEXITSTATUS(status) : errno;
  if (error == 0) return {};
  return std::unexpected(
      fmt::format("cannot run {}: {}", path, std::generic_category().message(error)));
}

}  // namespace cistern
