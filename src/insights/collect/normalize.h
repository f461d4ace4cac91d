#pragma once

#include <string>
#include <string_view>

namespace cistern::insights {

// A statement without its data: literals and parameters become ?, comments go, white space is one
// space, and lists of any length read alike, as in "IN (...)" and "VALUES (?, ?)".
std::string normalize_sql(std::string_view sql);

}  // namespace cistern::insights
