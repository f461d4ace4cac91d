#pragma once

#include <chrono>
#include <expected>
#include <memory>
#include <mutex>
#include <set>
#include <string>
#include <string_view>

#include "common/posix/fd.h"
#include "pooler/config/settings.h"

namespace cistern {

// Stderr, the log file and syslog. configure() never waits for a write() that is stuck.
//
// A file that has been renamed or removed is opened anew, so rotating it needs no signal.
class LogOutputs {
 public:
  std::expected<void, std::string> configure(const Settings& settings, bool quiet);

  // Whole lines. What an output refuses is lost, as there is nowhere to report it.
  void write(std::string_view lines);

 private:
  struct File {
    std::string path;
    Fd fd;
  };
  struct Targets {
    bool to_stderr = true;
    std::shared_ptr<const File> file;
    const char* syslog_ident = nullptr;  // null turns syslog off
    int syslog_facility = 0;
  };

  // Null after a failure, with errno set.
  static std::shared_ptr<const File> open_file(const std::string& path);
  void follow_rotation(std::shared_ptr<const File>& file);

  std::mutex mutex_;
  std::chrono::steady_clock::time_point look_at_;  // whether the file has been moved
  Targets targets_;
  std::set<std::string> idents_;  // openlog() keeps the pointer that it is given
};

}  // namespace cistern
