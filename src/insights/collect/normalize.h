#pragma once

#include <string>
#include <string_view>

namespace cistern::insights {

// A statement without its data: literals and parameters become ?, comments go, white space is one
// space, and lists of any length read alike, as in "IN (...)" and "VALUES (?, ?)".
// The body of a DO block in PL/pgSQL is treated in the same way.
std::string normalize_sql(std::string_view sql);

inline constexpr std::size_t kLongestStatementKept = 4096;

// The normalized statement as UTF-8, cut to the length that is kept.
std::string statement_name(std::string_view sql);

bool holds_several_statements(std::string_view sql);

}  // namespace cistern::insights
