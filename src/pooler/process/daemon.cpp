#include "pooler/process/daemon.h"

#include <fcntl.h>
#include <fmt/core.h>
#include <sys/socket.h>
#include <sys/wait.h>

#include <array>
#include <cerrno>
#include <cstdio>
#include <cstdlib>
#include <cstring>

namespace cistern {
namespace {

// The status for the parent to exit with.
int await_child(pid_t child, const Fd& line) {
  char ready = 0;
  if (TEMP_FAILURE_RETRY(read(line.get(), &ready, 1)) == 1) return EXIT_SUCCESS;
  int status = 0;
  if (TEMP_FAILURE_RETRY(waitpid(child, &status, 0)) != child) return EXIT_FAILURE;
  return WIFEXITED(status) ? WEXITSTATUS(status) : 128 + WTERMSIG(status);
}

// If we were started with stdin, stdout or stderr closed, a file opened later would take its
// number, and ready() would close that file.
void fill_standard_descriptors() {
  Fd null(open("/dev/null", O_RDWR));
  while (null && null.get() <= STDERR_FILENO) null.reset(dup(null.release()));
}

}  // namespace

std::expected<Daemon, std::string> Daemon::start() {
  const auto failure = [] {
    return std::unexpected(fmt::format("cannot go into the background: {}", std::strerror(errno)));
  };
  fill_standard_descriptors();
  // Not a pipe, as only a socket can be written to without SIGPIPE after the parent is killed.
  std::array<int, 2> ends{};
  if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends.data()) != 0) return failure();
  const Fd parent_end(ends[0]);
  Fd child_end(ends[1]);

  std::fflush(nullptr);
  const pid_t child = fork();
  if (child < 0) return failure();
  if (child > 0) {
    child_end.reset();
    _exit(await_child(child, parent_end));  // destructors and exit handlers are the child's
  }
  setsid();
  return Daemon(std::move(child_end));
}

void Daemon::ready() {
  if (!parent_) return;
  if (const Fd null(open("/dev/null", O_RDWR | O_CLOEXEC)); null) {
    for (const int fd : {STDIN_FILENO, STDOUT_FILENO, STDERR_FILENO}) dup2(null.get(), fd);
  }
  send(parent_.get(), "+", 1, MSG_NOSIGNAL);
  parent_.reset();
}

}  // namespace cistern
