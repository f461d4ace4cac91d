#pragma once

#include <cstdint>
#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "insights/churn/report.h"
#include "insights/churn/window.h"
#include "insights/logs/prefix.h"
#include "insights/text/result.h"

namespace cistern::insights {

struct ChurnRequest {
  std::vector<std::string> paths;
  std::optional<PrefixPattern> prefix;
  Window window;
  std::optional<Source> source;    // which to report when the logs hold both; PostgreSQL if unset
  bool keep_every_second = false;  // even past two days of them, at the cost of memory
  // Told the bytes read so far and in all. The total is 0 for a stream.
  std::function<void(std::int64_t done, std::int64_t total)> on_progress;
};

// Reads the logs. It fails, naming the cause, where a report would have nothing to count.
Result<Report> analyze(const ChurnRequest& request);

}  // namespace cistern::insights
