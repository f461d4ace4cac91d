#pragma once

#include <cstdint>
#include <string>
#include <string_view>

#include "insights/history/frame.h"

// The bytes of a frame in a history file.
namespace cistern::insights {

inline constexpr std::int64_t kFrameFormat = 2;

// Where a frame has its load both ways, a reader that needs one can skip the other.
enum class LoadDetail : std::uint8_t { All, Totals, Combinations, None };

// In kFrameFormat. Requires a compact frame.
std::string encode_frame(const Frame& frame);

// Replaces `frame` with one of any format. Returns false if `bytes` are damaged.
bool decode_frame(std::string_view bytes, std::int64_t format, LoadDetail detail, Frame& frame);

}  // namespace cistern::insights
