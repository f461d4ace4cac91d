#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "insights/collect/status.h"
#include "insights/findings/findings.h"
#include "insights/history/overview.h"

namespace cistern::insights {

// A server that is being sampled. The board must outlive it.
struct WatchedServer {
  std::string label;
  std::string history_path;
  const StatusBoard* board = nullptr;
};

// All that is known of one server over one period.
struct ServerReport {
  std::int64_t now = 0;
  std::optional<std::int64_t> history_start;
  Status status;
  Overview view;
  Overview recent;  // the view's last minute
  std::vector<Finding> findings;
};

// Unless the request names a moment, the blocking is that at the end of the period, or else its
// worst.
Result<ServerReport> read_report(const WatchedServer& server, const OverviewRequest& request,
                                 std::int64_t now);

// For each step: whether it holds some of an outage, of the server or of our sampling.
std::vector<bool> find_gaps(const ServerReport& report);

}  // namespace cistern::insights
