#pragma once

#include "pooler/admin/metrics_snapshot.h"

namespace cistern {

// The body of /metrics: the snapshot, and the process's use of CPU, memory and descriptors.
std::string write_metrics(const MetricsSnapshot& snapshot);

}  // namespace cistern
