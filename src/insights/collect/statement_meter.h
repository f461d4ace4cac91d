#pragma once

#include <absl/container/flat_hash_map.h>

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <tuple>

#include "insights/collect/connection.h"
#include "insights/history/sample.h"

namespace cistern::insights {

// Turns the totals of pg_stat_statements into the work done between two readings.
class StatementMeter {
 public:
  // The extension's schema, quoted, and what its installed version has.
  struct Extension {
    std::string schema;
    bool has_toplevel = false;  // and pg_stat_statements_info
    bool has_stats_since = false;

    bool operator==(const Extension&) const = default;
  };

  static std::string query(const Extension& extension);

  // Takes the answer to query(). The first reading adds nothing to `sample`.
  void measure(const Rows& rows, Sample& sample);
  void reset() { totals_.reset(); }

 private:
  // The server evicts and resets each of these by itself, so they cannot be summed first.
  using Key = std::tuple<std::int64_t, std::int64_t, std::int64_t>;  // query, user and database
  struct Entry {
    StatementWork work;
    double since = 0;  // when the server began to count it
  };

  std::optional<absl::flat_hash_map<Key, Entry>> totals_;
};

}  // namespace cistern::insights
