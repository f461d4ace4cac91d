#pragma once

#include <cstddef>
#include <cstdint>
#include <string_view>

namespace cistern {

// The same for statements that differ only in literals, comments, spacing and letter case.
std::uint64_t fingerprint_sql(std::string_view sql);

// What follows AS in the `PREPARE name` of `sql` that lasts, or all of `sql` if it has none.
std::string_view prepared_body(std::string_view sql, std::string_view name, bool standard_strings);

// PostgreSQL keeps this much of any name.
constexpr std::size_t kMaxNameLength = 63;

}  // namespace cistern
