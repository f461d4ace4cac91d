#pragma once

#include <cstddef>
#include <optional>
#include <string>
#include <vector>

#include "insights/text/result.h"

namespace cistern::insights {

// The flags of `cistern-insights churn`, as typed.
struct ChurnOptions {
  std::vector<std::string> logs;
  std::string format = "text";
  std::string output;
  std::optional<std::string> prefix;
  std::string since;
  std::string until;
  std::string source;
  std::string interval;
  std::size_t top = 10;
};

Result<> run_churn(const ChurnOptions& options);

}  // namespace cistern::insights
