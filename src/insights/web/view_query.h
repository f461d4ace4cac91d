#pragma once

#include <cstdint>

#include "common/http/http_server.h"
#include "insights/history/overview.h"

namespace cistern::insights {

inline constexpr std::size_t kMostRows = 1000;

// The view that a request's query string asks for. docs/reference/dashboard.md has the details.
Result<OverviewRequest> parse_view(const HttpRequest& request, std::int64_t now,
                                   std::int64_t history_start);

}  // namespace cistern::insights
