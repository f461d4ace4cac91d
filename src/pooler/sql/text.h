#pragma once

#include <cstddef>
#include <string>
#include <string_view>

namespace cistern {

// What follows AS in the `PREPARE name` of `sql` that lasts, or all of `sql` if it has none.
std::string_view prepared_body(std::string_view sql, std::string_view name, bool standard_strings);

// These mean the same under every client_encoding and standard_conforming_strings. A literal's
// text is in the server's encoding, and an identifier's in the client's.
std::string quote_literal(std::string_view text);
std::string quote_identifier(std::string_view name);
// For text in the client's encoding, as its own SQL is.
std::string dollar_quote(std::string_view text);

// PostgreSQL keeps this much of any name.
constexpr std::size_t kMaxNameLength = 63;

// All event triggers count as one function of this name, which every DDL command calls.
constexpr std::string_view kEventTriggers = "(event triggers)";

// A setting that pg_settings may omit, such as app.tenant.
inline bool is_custom_setting(std::string_view name) { return name.contains('.'); }

}  // namespace cistern
