#pragma once

#include <cstdint>
#include <string>
#include <string_view>

namespace cistern {

// A statement without its data: literals and parameters become ?, comments go, white space is one
// space, and lists of any length read alike, as in "IN (...)" and "VALUES (?, ?)".
// The body of a DO block in PL/pgSQL is treated in the same way.
std::string normalize_sql(std::string_view sql);

// A hash of what normalize_sql keeps, but for spacing and the letter case of unquoted words. It is
// the same for a statement and for its normalized text, and in every build.
std::uint64_t fingerprint_sql(std::string_view sql);

}  // namespace cistern
