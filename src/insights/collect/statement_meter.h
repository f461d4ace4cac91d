#pragma once

#include <absl/container/flat_hash_map.h>

#include <cstdint>
#include <optional>
#include <string>
#include <tuple>

#include "insights/collect/connection.h"
#include "insights/history/sample.h"

namespace cistern::insights {

// Turns the totals of pg_stat_statements into the work done between two readings. A small view is
// read each second, and a large one only every ten.
class StatementMeter {
 public:
  // What decides which entries a reading shows, and how.
  struct Source {
    std::string schema;         // quoted, and empty where the extension is not installed
    bool has_toplevel = false;  // and pg_stat_statements_info
    bool has_stats_since = false;
    bool sees_all_users = false;

    bool operator==(const Source&) const = default;
  };

  // After a change, as after a grant, entries that appear are not new, so counting starts afresh.
  void use(Source source);

  // Call it once a second, with the sample's sessions in place.
  void measure(const Ask& ask, Sample& sample);

  bool works() const { return totals_.has_value(); }
  const std::string& problem() const { return problem_; }

 private:
  // The server evicts and resets each of these by itself, so they cannot be summed first.
  using Key = std::tuple<std::int64_t, std::int64_t, std::int64_t>;  // query, user and database
  struct Entry {
    Work work;
    double since = 0;  // when the server began to count it
  };
  using Totals = absl::flat_hash_map<Key, Entry>;

  std::string query() const;
  void add_news(const Totals& totals, Sample& sample);

  Source source_;
  std::string problem_;
  std::optional<Totals> totals_;
  std::int64_t last_read_ = 0;
  std::int64_t ticks_to_read_ = 0;
  // By query id: the first and last second in which it was seen running, since the last reading.
  absl::flat_hash_map<std::int64_t, std::pair<std::int64_t, std::int64_t>> sightings_;
};

}  // namespace cistern::insights
