#pragma once

#include "pooler/engine/memory_warden.h"
#include "pooler/engine/steering.h"
#include "pooler/engine/survey.h"

// The two jobs that span the whole pooler, and the parts that each has to do with. Both belong to
// the control thread.

namespace cistern {

// What the console's tables and the metrics are made from.
struct ReportSources {
  const ConfigPtr& config;
  const Steering& steering;
  Surveyor& surveyor;
  Directory& directory;
  Supervisor& supervisor;
  CancelRouter& cancels;
  MemoryWarden& memory;
  QueryLedger& ledger;  // which lacks what the workers have counted since the last Survey::kQueries
};

// What a live upgrade empties in the old process, and fills in the new one.
struct UpgradedParts {
  Loop& loop;
  const ConfigPtr& config;
  Steering& steering;
  Surveyor& surveyor;
  IdSource& ids;
  Directory& directory;
  Supervisor& supervisor;
  Lenders& lenders;
  Listeners& listeners;
  SqlEvents& events;
  Workers& workers;
};

}  // namespace cistern
