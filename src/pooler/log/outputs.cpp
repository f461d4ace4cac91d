#include "pooler/log/outputs.h"

#include <fmt/core.h>
#include <poll.h>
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
    if (std::FILE* file = std::fopen(settings.logfile.c_str(), "ae")) {
      targets.file.reset(file, [](std::FILE* open) { std::fclose(open); });
    } else {
      error = fmt::format("cannot open logfile {}: {}", settings.logfile, std::strerror(errno));
    }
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

void LogOutputs::write(std::string_view lines) {
  std::unique_lock lock(mutex_);
  const Targets targets = targets_;
  lock.unlock();
  if (targets.file) write_fully(fileno(targets.file.get()), lines);
  if (targets.to_stderr) write_fully(STDERR_FILENO, lines);
  if (targets.syslog_ident != nullptr) {
    write_syslog(lines, targets.syslog_ident, targets.syslog_facility);
  }
}

}  // namespace cistern
