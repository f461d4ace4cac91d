#pragma once

#include <map>

#include "pooler/queries/query_counts.h"

namespace cistern {

// The totals of SHOW QUERIES, made of the workers' reports. A row's counts only grow, until the row
// is dropped for more important ones.
class QueryLedger {
 public:
  struct Entry {
    QueryRow row;
    Time since;
    double importance = 0;  // its calls, errors and milliseconds, the older counting for less
  };
  using Entries = std::map<std::pair<std::string, std::uint64_t>, Entry>;

  void set_capacity(std::size_t rows);
  void add(std::vector<QueryRow> report, Time now);
  const Entries& entries() const { return entries_; }

 private:
  void trim();

  Entries entries_;
  std::size_t capacity_ = 0;
};

}  // namespace cistern
