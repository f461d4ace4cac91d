#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "insights/collect/status.h"
#include "insights/history/overview.h"

namespace cistern::insights {

enum class Severity : std::uint8_t { Problem, Notice, Resolved };
inline constexpr std::array<std::string_view, 3> kSeverityNames = {"problem", "notice", "resolved"};

struct Finding {
  std::string_view kind;
  Severity severity = Severity::Problem;
  std::string title;
  std::vector<std::string> evidence;
  std::string advice;
  std::string command;      // SQL that would end the cause, for a person to run
  std::int64_t moment = 0;  // when to look at the blocking
  NameId statement = 0;     // whose page tells more
};

// What findings are judged on.
struct Evidence {
  const Overview& view;
  // The view's last minute, in the finest steps there are. It tells what still goes on, whatever
  // the zoom.
  const Overview& recent;
  const CacheFacts* cache = nullptr;  // if the view reaches the present
};

// What stands out, worst first. docs/reference/dashboard.md lists the rules.
std::vector<Finding> find_findings(const Evidence& evidence);

// What the view has the data to find, in words that follow "no".
std::vector<std::string_view> checks_made(const Overview& view);

}  // namespace cistern::insights
