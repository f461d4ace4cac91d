#pragma once

#include <fmt/format.h>

#include <chrono>
#include <cstddef>
#include <string_view>

#include "pooler/log/log.h"

namespace cistern {

// Text beyond this many bytes is cut, before escaping.
inline constexpr std::size_t kMaxLogText = 2048;

// On the stack, unless the line is unusually long.
using LogLine = fmt::memory_buffer;

// Appends one whole line, with its newline, in local time.
void append_log_line(LogLine& out, std::chrono::system_clock::time_point time, int pid,
                     LogLevel level, std::string_view text);

struct LogLineParts {
  LogLevel level;
  std::string_view text;
};

// Takes apart a line from append_log_line(), without its newline.
LogLineParts split_log_line(std::string_view line);

}  // namespace cistern
