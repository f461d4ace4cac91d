#pragma once

#include "pooler/engine/survey.h"

namespace cistern {

namespace handover {
class Totals;
}

// Writes what the old process's counters have gained since it last did, so that the new one's never
// fall.
class TotalsWriter {
 public:
  // Needs Survey::kRoutes.
  void write(const Survey& survey, handover::Totals& to);

 private:
  std::map<std::uint64_t, Stats> sent_;  // by route
  std::map<std::uint64_t, ReadCounts> sent_reads_;
  ClientCounts sent_counts_;
};

// On the control thread.
void add_totals(const handover::Totals& from, Directory& directory, Workers& workers);

}  // namespace cistern
