#pragma once

#include <array>
#include <cstdint>
#include <functional>

#include "insights/history/frame_codec.h"
#include "insights/history/sqlite.h"

// The tables of a history file, which the recorder and the reader share.
namespace cistern::insights {

// The lengths of frames, in seconds. Each level is the sum of the one before.
inline constexpr std::array<std::int64_t, 4> kLevels = {1, 60, 600, 3600};

// Creates the tables in an empty file, or brings an older version's up to date. It refuses, and
// leaves alone, a file that is newer or belongs to another program.
Result<> prepare_schema(Sqlite& database);

// The time before which `level` is complete. Later times are only in finer levels.
std::int64_t rolled_until(Sqlite& database, std::int64_t level);

// Visits one level's frames in [from, to), in order. A damaged frame is passed over.
void visit_frames(Sqlite& database, std::int64_t level, std::int64_t from, std::int64_t to,
                  LoadDetail detail,
                  const std::function<void(std::int64_t time, const Frame&)>& visit);

}  // namespace cistern::insights
