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

// The same as a JSON object, with the time in UTC. Bytes that are not UTF-8 are written as \xNN.
void append_json_line(LogLine& out, std::chrono::system_clock::time_point time, int pid,
                      LogLevel level, std::string_view text);

struct LogLineParts {
  LogLevel level;
  std::string_view text;
};

// Takes apart a line from either of those, without its newline. A JSON line is all text.
LogLineParts split_log_line(std::string_view line);

}  // namespace cistern
