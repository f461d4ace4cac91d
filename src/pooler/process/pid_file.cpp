#include "pooler/process/pid_file.h"

#include <fcntl.h>
#include <fmt/core.h>

#include <array>
#include <cerrno>
#include <csignal>
#include <cstring>

#include "common/posix/fd.h"
#include "pooler/config/text.h"

namespace cistern {
namespace {

std::unexpected<std::string> pid_file_failure(std::string_view verb, const std::string& path) {
  return std::unexpected(fmt::format("cannot {} pidfile {}: {}", verb, path, std::strerror(errno)));
}

// 0 if the file is missing or empty.
std::expected<pid_t, std::string> read_pid(const std::string& path) {
  const Fd file(open(path.c_str(), O_RDONLY | O_CLOEXEC));
  if (!file && errno == ENOENT) return 0;
  std::array<char, 32> bytes{};
  const ssize_t size = file ? read(file.get(), bytes.data(), bytes.size()) : -1;
  if (size < 0) return pid_file_failure("read", path);

  const std::string_view digits = text::trim(std::string_view(bytes.data(), size));
  if (digits.empty()) return 0;
  const pid_t pid = text::whole_number<pid_t>(digits).value_or(0);
  if (pid <= 0) {
    return std::unexpected(fmt::format("pidfile {} holds something other than a pid", path));
  }
  return pid;
}

}  // namespace

PidFile::~PidFile() {
  if (!path_.empty() && read_pid(path_) == getpid()) unlink(path_.c_str());
}

std::expected<PidFile, std::string> PidFile::create(const std::string& path) {
  if (path.empty()) return PidFile();
  const std::expected<pid_t, std::string> pid = read_pid(path);
  if (!pid) return std::unexpected(pid.error());
  // In a container each run has the same pid, so our own is a leftover too.
  if (*pid != 0 && *pid != getpid() && (kill(*pid, 0) == 0 || errno == EPERM)) {
    return std::unexpected(
        fmt::format("pidfile {} exists, and its process {} is running", path, *pid));
  }
  return take_over(path);
}

std::expected<PidFile, std::string> PidFile::take_over(const std::string& path) {
  PidFile owner;
  if (path.empty()) return owner;
  // A new file, since the old one may be another user's, or a link.
  if (unlink(path.c_str()) != 0 && errno != ENOENT) return pid_file_failure("replace", path);
  const Fd file(open(path.c_str(), O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0644));
  const std::string line = fmt::format("{}\n", getpid());
  if (!file || write(file.get(), line.data(), line.size()) != std::ssize(line)) {
    return pid_file_failure("write", path);
  }
  owner.path_ = path;
  return owner;
}

}  // namespace cistern
