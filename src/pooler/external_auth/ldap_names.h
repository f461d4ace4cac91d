#pragma once

#include <string>
#include <string_view>

#include "pooler/config/ldap_options.h"

// The text sent to a directory. A user's name is escaped, so that it stays one value.

namespace cistern {

// The DN for a simple bind (RFC 4514).
std::string ldap_bind_name(const LdapOptions& options, std::string_view user);

// The filter that finds the user's entry (RFC 4515).
std::string ldap_search_filter(const LdapOptions& options, std::string_view user);

// The servers as URIs, separated by blanks.
std::string ldap_server_uris(const LdapOptions& options);

}  // namespace cistern
