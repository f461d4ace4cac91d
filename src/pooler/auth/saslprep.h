#pragma once

#include <string>
#include <string_view>

namespace cistern {

// The bytes that PostgreSQL and libpq hash for a SCRAM password: its SASLprep form (RFC 4013), or
// the password itself if it is not UTF-8 or SASLprep prohibits it.
std::string saslprep(std::string_view password);

}  // namespace cistern
