#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <set>

#include "insights/history/overview.h"
#include "insights/history/sqlite.h"
#include "insights/history/traffic.h"

// The table `traffic`, of poolers' readings and their sums over ten minutes. Histograms are large
// and only a statement's page needs them, so they are kept apart from the frames.
namespace cistern::insights {

// Stores the reading of the `seconds` before `time`.
void store_traffic(Sqlite& database, std::int64_t time, std::int64_t seconds,
                   const std::map<NameId, Traffic>& statements);

// Drops the readings before `time`, and the oldest of the rest if they take too much room.
void drop_traffic_readings(Sqlite& database, std::int64_t time);

// The sum of those statements, or nothing if no pooler counted any of them.
std::optional<TrafficHistory> read_traffic(Sqlite& database, const TimeAxis& axis,
                                           const std::set<NameId>& statements);

}  // namespace cistern::insights
