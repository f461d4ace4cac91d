#pragma once

#include <absl/strings/ascii.h>
#include <absl/strings/str_split.h>

#include <string_view>
#include <vector>

#include "common/absl_text.h"

// Abseil's trimming and splitting for std::string_view.
namespace cistern::insights {

inline std::string_view trim(std::string_view text) {
  return from_absl(absl::StripAsciiWhitespace(to_absl(text)));
}

inline std::string_view trim_end(std::string_view text) {
  return from_absl(absl::StripTrailingAsciiWhitespace(to_absl(text)));
}

// Without the empty parts.
inline std::vector<std::string_view> split(std::string_view text, char separator) {
  std::vector<std::string_view> parts;
  for (const auto part : absl::StrSplit(to_absl(text), separator, absl::SkipEmpty())) {
    parts.push_back(from_absl(part));
  }
  return parts;
}

}  // namespace cistern::insights
