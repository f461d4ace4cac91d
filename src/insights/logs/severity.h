#pragma once

#include <cstddef>
#include <optional>
#include <string_view>

// The severity (LOG, FATAL, STATEMENT...) is the one fixed point of a line of stderr: whatever
// stands before it is the log_line_prefix.
namespace cistern::insights {

struct StderrLine {
  std::string_view prefix;
  std::string_view severity;  // in any language
  std::string_view message;
};

// Splits a line at its first severity that ends after `from`.
std::optional<StderrLine> split_at_severity(std::string_view line, std::size_t from = 0);

// The English severity that `text` ends with, or nothing.
std::string_view trailing_severity(std::string_view text);

}  // namespace cistern::insights
