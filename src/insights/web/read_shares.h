#pragma once

#include <optional>
#include <vector>

#include "insights/web/report.h"

namespace cistern::insights {

// Each server's share of its cluster's reads in the last minute. There is none for a server that is
// alone, or whose cluster has no standby.
std::vector<std::optional<double>> read_shares(const std::vector<ServerReport>& reports);

}  // namespace cistern::insights
