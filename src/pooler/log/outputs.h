#pragma once

#include <cstdio>
#include <expected>
#include <memory>
#include <mutex>
#include <set>
#include <string>
#include <string_view>

#include "pooler/config/settings.h"

namespace cistern {

// Stderr, the log file and syslog. configure() never waits for a write() that is stuck.
class LogOutputs {
 public:
  std::expected<void, std::string> configure(const Settings& settings, bool quiet);

  // Whole lines. What an output refuses is lost, as there is nowhere to report it.
  void write(std::string_view lines);

 private:
  struct Targets {
    bool to_stderr = true;
    std::shared_ptr<std::FILE> file;     // only its descriptor is used
    const char* syslog_ident = nullptr;  // null turns syslog off
    int syslog_facility = 0;
  };

  std::mutex mutex_;
  Targets targets_;
  std::set<std::string> idents_;  // openlog() keeps the pointer that it is given
};

}  // namespace cistern
