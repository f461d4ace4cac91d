#pragma once

#include <expected>
#include <string>
#include <utility>

#include "common/posix/fd.h"

namespace cistern {

// The background process's line to the command that started it.
class Daemon {
 public:
  // Forks into a new session, so call it before starting any thread. Only the child returns. The
  // parent exits with 0 once the child calls ready(), or with the child's status if it exits first.
  // The working directory stays, as relative paths in the configuration start there.
  static std::expected<Daemon, std::string> start();

  // Points stdin, stdout and stderr at /dev/null and lets the parent exit. Until now the user's
  // terminal shows why a start fails.
  void ready();

 private:
  explicit Daemon(Fd parent) : parent_(std::move(parent)) {}

  Fd parent_;
};

}  // namespace cistern
