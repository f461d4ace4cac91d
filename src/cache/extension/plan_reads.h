// Counts reads by plan node, as the server counts buffers: a node's count includes its children's,
// and those of parallel workers.
#pragma once

#include "cache/store/tally.h"

struct EState;
struct PlanState;
struct QueryDesc;

namespace cistern::cache {

// For each read that this process makes. Safe inside a file hook.
void count_for_plans(const Usage& usage);

// After ExecutorStart, for a query that counts buffers. Tracking ends with the executor's memory.
void track_plan(QueryDesc* query);

// In a parallel worker, before ExecutorEnd: hands the counts to the leader.
void report_to_leader(EState* executor);

// After the query has run. Nothing if its plan is not tracked.
std::optional<Usage> reads_of(PlanState* node);

}  // namespace cistern::cache
