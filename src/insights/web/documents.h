#pragma once

#include <cstdint>
#include <optional>
#include <string>

#include "insights/collect/status.h"
#include "insights/history/overview.h"

// The bodies of the API's responses. docs/dashboard.md describes their fields.
namespace cistern::insights {

std::string overview_json(const Overview& view, const Status& status, std::int64_t now,
                          std::optional<std::int64_t> history_start);

std::string top_csv(const Overview& view, Dimension dimension);

}  // namespace cistern::insights
