#pragma once

#include <string>
#include <utility>
#include <vector>

namespace cistern {

// Something wrong or doubtful in the configuration. It never quotes a password.
struct Problem {
  std::string file;  // empty when no file is to blame
  int line = 0;      // 0 when no line is
  std::string message;

  // "pgbouncer.ini:14: message", less the parts that are missing.
  std::string text() const;
};

using Problems = std::vector<Problem>;

// What reading has turned up so far. An error stops a configuration from being used.
struct Findings {
  Problems errors;
  Problems warnings;
};

// A place in a file.
struct Origin {
  std::string file;
  int line = 0;

  Problem problem(std::string message) const { return {file, line, std::move(message)}; }
};

}  // namespace cistern
