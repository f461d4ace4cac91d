#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "insights/history/overview.h"

namespace cistern::insights {

enum class Severity : std::uint8_t { Problem, Notice, Resolved };

struct Finding {
  std::string_view kind;
  Severity severity = Severity::Problem;
  std::string title;
  std::vector<std::string> evidence;
  std::string advice;
};

// What stands out in a stretch of history, worst first. docs/dashboard.md lists the rules.
std::vector<Finding> find_findings(const Overview& view);

}  // namespace cistern::insights
