#pragma once

#include <cstdint>
#include <functional>
#include <string>
#include <string_view>

#include "insights/text/result.h"

namespace cistern::insights {

// Gets the next piece of a log, and how many bytes of its file have been used so far. It returns
// whether to go on.
using PieceReader = std::function<bool(std::string_view piece, std::int64_t position)>;

// Reads a file, or standard input for "-". It is decompressed if its first bytes say gzip, zstd,
// xz, bzip2 or lz4, and decoded if it has a Unicode signature. On an error, what came before it has
// been delivered.
Result<> read_log(const std::string& path, const PieceReader& reader);

}  // namespace cistern::insights
