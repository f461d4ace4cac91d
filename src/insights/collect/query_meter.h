#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <tuple>

#include "insights/collect/connection.h"
#include "insights/history/sample.h"

namespace cistern::insights {

// Turns the totals of Cistern's SHOW QUERIES into the traffic between two readings. A small table
// is read each second, and a large one only every ten.
class QueryMeter {
 public:
  // Call it once a second.
  bool is_due() { return --ticks_to_read_ <= 0; }
  void measure(const Rows& rows, Sample& sample);

 private:
  // The database, the fingerprint, and when the pooler began to count it.
  using Key = std::tuple<std::string, std::string, std::int64_t>;

  std::optional<std::map<Key, Traffic>> totals_;
  std::int64_t last_read_ = 0;
  std::int64_t ticks_to_read_ = 0;
};

// Turns the totals of Cistern's SHOW READS into the reads that each host got since the last.
class RouteMeter {
 public:
  void measure(const Rows& rows, Sample& sample);

 private:
  std::optional<std::map<std::string, double>> totals_;
};

}  // namespace cistern::insights
