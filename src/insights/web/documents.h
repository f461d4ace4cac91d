#pragma once

#include <string>
#include <vector>

#include "insights/web/report.h"

// The bodies of the API's responses. docs/reference/dashboard.md describes their fields.
namespace cistern::insights {

std::string overview_json(const ServerReport& report, std::size_t server_count);

std::string servers_json(const std::vector<ServerReport>& reports);

std::string top_csv(const Overview& view, Dimension dimension);

}  // namespace cistern::insights
