#include "pooler/process/run_program.h"

#include <fcntl.h>
#include <fmt/core.h>
#include <poll.h>
#include <spawn.h>
#include <sys/wait.h>

#include <algorithm>
#include <array>
#include <csignal>
#include <system_error>

#include "common/posix/fd.h"
#include "pooler/config/text.h"

namespace cistern {
namespace {

constexpr std::size_t kMostProgramOutput = 64 << 10;

// One of the program's outputs.
struct Capture {
  bool open() {
    std::array<int, 2> ends{};
    if (pipe2(ends.data(), O_CLOEXEC) != 0) return false;
    ours.reset(ends[0]);
    theirs.reset(ends[1]);
    return fcntl(ours.get(), F_SETFL, O_NONBLOCK) == 0;
  }

  void read_available() {
    std::array<char, 4096> chunk{};
    while (ours && !overflowed()) {
      const ssize_t size = read(ours.get(), chunk.data(), chunk.size());
      if (size == 0) ours.reset();
      if (size <= 0) return;
      text.append(chunk.data(), size);
    }
  }

  bool overflowed() const { return text.size() > kMostProgramOutput; }

  Fd ours;
  Fd theirs;
  std::string text;
};

std::vector<char*> pointers_to(std::vector<std::string>& strings) {
  std::vector<char*> pointers;
  pointers.reserve(strings.size() + 1);
  for (std::string& each : strings) pointers.push_back(each.data());
  pointers.push_back(nullptr);
  return pointers;
}

void add_own_environment(std::vector<std::string>& variables) {
  for (char** entry = environ; *entry != nullptr; ++entry) {
    const std::string_view ours = *entry;
    const std::string_view name = ours.substr(0, ours.find('=') + 1);
    const auto is_same = [&](const std::string& given) { return given.starts_with(name); };
    if (std::ranges::none_of(variables, is_same)) variables.emplace_back(ours);
  }
}

// Returns 0 or an errno.
int spawn_program(pid_t& child, char* const* words, char* const* variables, int out, int err) {
  posix_spawn_file_actions_t files;
  posix_spawn_file_actions_init(&files);
  posix_spawn_file_actions_adddup2(&files, out, STDOUT_FILENO);
  posix_spawn_file_actions_adddup2(&files, err, STDERR_FILENO);
  posix_spawn_file_actions_addopen(&files, STDIN_FILENO, "/dev/null", O_RDONLY, 0);
  posix_spawn_file_actions_addclosefrom_np(&files, STDERR_FILENO + 1);

  // We block some signals and ignore SIGPIPE, and a child would inherit both.
  posix_spawnattr_t attributes;
  posix_spawnattr_init(&attributes);
  sigset_t signals;
  sigemptyset(&signals);
  posix_spawnattr_setsigmask(&attributes, &signals);
  sigaddset(&signals, SIGPIPE);
  posix_spawnattr_setsigdefault(&attributes, &signals);
  posix_spawnattr_setflags(&attributes,
                           POSIX_SPAWN_SETSIGMASK | POSIX_SPAWN_SETSIGDEF | POSIX_SPAWN_SETPGROUP);

  const int error = posix_spawnp(&child, words[0], &files, &attributes, words, variables);
  posix_spawnattr_destroy(&attributes);
  posix_spawn_file_actions_destroy(&files);
  return error;
}

// Waits for the process and not for its pipes, which an agent that it started may keep open.
// Returns what went wrong, or nothing.
std::string await_program(pid_t child, Capture& out, Capture& err,
                          std::chrono::steady_clock::time_point deadline) {
  while (true) {
    int status = 0;
    const pid_t ended = waitpid(child, &status, WNOHANG);
    if (ended < 0) return "could not be waited for: " + std::generic_category().message(errno);
    out.read_available();
    err.read_available();
    const bool too_much = out.overflowed() || err.overflowed();
    if (too_much || (ended == 0 && std::chrono::steady_clock::now() >= deadline)) {
      if (ended == 0) {
        kill(-child, SIGKILL);
        waitpid(child, nullptr, 0);
      }
      return too_much ? "printed more than 64 kB" : "did not finish in time";
    }
    if (ended != 0) {
      if (WIFSIGNALED(status)) return fmt::format("was ended by signal {}", WTERMSIG(status));
      return status == 0 ? "" : fmt::format("exited with status {}", WEXITSTATUS(status));
    }
    std::array<pollfd, 2> pipes{{{out.ours.get(), POLLIN, 0}, {err.ours.get(), POLLIN, 0}}};
    poll(pipes.data(), pipes.size(), out.ours ? 20 : 1);
  }
}

}  // namespace

std::expected<std::string, std::string> run_program(
    std::vector<std::string> words, std::vector<std::string> variables,
    std::chrono::steady_clock::time_point deadline) {
  add_own_environment(variables);
  Capture out;
  Capture err;
  pid_t child = 0;
  const int error = !out.open() || !err.open() ? errno
                                               : spawn_program(child, pointers_to(words).data(),
                                                               pointers_to(variables).data(),
                                                               out.theirs.get(), err.theirs.get());
  if (error != 0 || child == 0) {
    return std::unexpected(
        fmt::format("cannot run {}: {}", words.front(), std::generic_category().message(error)));
  }
  out.theirs.reset();
  err.theirs.reset();
  const std::string problem = await_program(child, out, err, deadline);
  if (problem.empty()) return std::move(out.text);
  const std::string_view said = text::trim(err.text).substr(0, 500);
  return std::unexpected(
      fmt::format("{} {}{}{}", words.front(), problem, said.empty() ? "" : ": ", said));
}

}  // namespace cistern
