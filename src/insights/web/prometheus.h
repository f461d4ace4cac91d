#pragma once

#include <string>
#include <vector>

#include "insights/web/report.h"

namespace cistern::insights {

// The body of /metrics, in Prometheus' text format. Means are those of each report's last minute.
std::string prometheus_text(const std::vector<ServerReport>& reports);

}  // namespace cistern::insights
