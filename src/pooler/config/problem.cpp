#include "pooler/config/problem.h"

#include <fmt/core.h>

namespace cistern {

std::string Problem::text() const {
  if (file.empty()) return message;
  if (line == 0) return fmt::format("{}: {}", file, message);
  return fmt::format("{}:{}: {}", file, line, message);
}

}  // namespace cistern
