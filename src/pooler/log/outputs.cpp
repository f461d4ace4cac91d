#include "pooler/log/outputs.h"

#include <fcntl.h>
#include <fmt/core.h>
#include <poll.h>
#include <sys/stat.h>
#include <syslog.h>
#include <unistd.h>

#include <array>
#include <cerrno>
#include <cstring>
#include <utility>

#include "pooler/log/line.h"

namespace cistern {
namespace {

int facility_named(std::string_view name) {
  if (name == "auth") return LOG_AUTH;
  if (name == "authpriv") return LOG_AUTHPRIV;
  if (name == "user") return LOG_USER;
  if (name.starts_with("local"))
    return LOG_LOCAL0 + (name.back() - '0') * (LOG_LOCAL1 - LOG_LOCAL0);
  return LOG_DAEMON;
}

void write_fully(int fd, std::string_view bytes) {
  while (!bytes.empty()) {
    const ssize_t count = ::write(fd, bytes.data(), bytes.size());
    if (count > 0) {
      bytes.remove_prefix(count);
    } else if (count < 0 && errno == EAGAIN) {  // whoever gave us stderr made it non-blocking
      pollfd room{.fd = fd, .events = POLLOUT};
      ::poll(&room, 1, -1);
    } else if (count == 0 || errno != EINTR) {
      return;
    }
  }
}

void write_syslog(std::string_view lines, const char* ident, int facility) {
  constexpr std::array kPriorities{LOG_CRIT, LOG_ERR, LOG_WARNING, LOG_INFO, LOG_DEBUG};
  openlog(ident, LOG_PID, facility);  // only records its arguments
  while (!lines.empty()) {
    const std::size_t end = lines.find('\n');
    const auto [level, text] = split_log_line(lines.substr(0, end));
    syslog(kPriorities[static_cast<std::size_t>(level)], "%.*s", static_cast<int>(text.size()),
           text.data());
    lines.remove_prefix(end + 1);
  }
}

}  // namespace

std::expected<void, std::string> LogOutputs::configure(const Settings& settings, bool quiet) {
  Targets targets{.to_stderr = !quiet, .syslog_facility = facility_named(settings.syslog_facility)};
  std::string error;
  if (!settings.logfile.empty()) {
    targets.file = open_file(settings.logfile);
    if (!targets.file)
      error = fmt::format("cannot open logfile {}: {}", settings.logfile, std::strerror(errno));
  }

  {
    const std::lock_guard lock(mutex_);
    if (!error.empty()) targets.file = targets_.file;
    if (settings.syslog)
      targets.syslog_ident = idents_.insert(settings.syslog_ident).first->c_str();
    std::swap(targets, targets_);  // so that the old file closes outside the lock
  }
  if (!error.empty()) return std::unexpected(error);
  return {};
}

std::shared_ptr<const LogOutputs::File> LogOutputs::open_file(const std::string& path) {
  Fd fd(::open(path.c_str(), O_WRONLY | O_APPEND | O_CREAT | O_CLOEXEC, 0666));
  return fd ? std::make_shared<const File>(File{path, std::move(fd)}) : nullptr;
}

// Until the new file can be opened, lines keep going to the old one.
void LogOutputs::follow_rotation(std::shared_ptr<const File>& file) {
  struct stat named{};
  struct stat held{};
  if (stat(file->path.c_str(), &named) == 0 && fstat(file->fd.get(), &held) == 0 &&
      named.st_dev == held.st_dev && named.st_ino == held.st_ino)
    return;
  auto fresh = open_file(file->path);
  if (!fresh) return;
  file.swap(fresh);
  const std::lock_guard lock(mutex_);
  if (targets_.file == fresh) targets_.file = file;
}

void LogOutputs::write(std::string_view lines) {
  const auto now = std::chrono::steady_clock::now();
  std::unique_lock lock(mutex_);
  Targets targets = targets_;
  const bool due = targets.file && now >= look_at_;
  if (due) look_at_ = now + std::chrono::milliseconds(100);
  lock.unlock();
  if (due) follow_rotation(targets.file);
  if (targets.file) write_fully(targets.file->fd.get(), lines);
  if (targets.to_stderr) write_fully(STDERR_FILENO, lines);
  if (targets.syslog_ident != nullptr) {
    write_syslog(lines, targets.syslog_ident, targets.syslog_facility);
  }
}

}  // namespace cistern
