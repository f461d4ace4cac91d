#pragma once

#include <string>
#include <string_view>

namespace cistern::insights {

inline constexpr std::size_t kLongestStatementKept = 4096;

// The normalized statement as UTF-8, cut to the length that is kept.
std::string statement_name(std::string_view sql);

bool holds_several_statements(std::string_view sql);

}  // namespace cistern::insights
