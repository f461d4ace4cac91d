#pragma once

#include <cstdint>
#include <optional>

#include "insights/history/sqlite.h"

// How long history is kept. Times are in seconds, and the caller holds the transaction.
namespace cistern::insights {

inline constexpr std::int64_t kHour = 3600;

// Stores and returns the retention: the one `asked` for, or else the file's own. Lowering it drops
// the older history at once.
std::int64_t settle_retention(Sqlite& database, std::optional<std::int64_t> asked,
                              std::int64_t now);

// Drops the hours that are older than the retention and that enough newer ones have replaced. So
// whatever the clock says, an hour goes only for each hour recorded.
void drop_expired(Sqlite& database, std::int64_t retention, std::int64_t now);

}  // namespace cistern::insights
