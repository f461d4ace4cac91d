#pragma once

#include <optional>
#include <string_view>

#include "insights/history/sample.h"

namespace cistern::insights {

// Reads a message of auto_explain, in its text or JSON format. Of the plan, only the tree of nodes
// with their tables and indexes is kept: conditions hold literals, and estimates would make every
// run's plan differ.
std::optional<PlanRun> read_plan(std::string_view message);

}  // namespace cistern::insights
