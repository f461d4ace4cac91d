#pragma once

#include <chrono>
#include <expected>
#include <string>
#include <string_view>

#include "pooler/config/ldap_options.h"

// Password checks that ask another system. They BLOCK, for seconds at worst, and are thread-safe.
// An empty password is always refused. In a build without the library, so is every other.

namespace cistern {

// Success, or why not. The reason is for the log, not for the client, and holds no password.
using ExternalVerdict = std::expected<void, std::string>;

bool pam_available();
bool ldap_available();

// Authenticates and checks the account, as the PAM service "pgbouncer". `remote_host` may be empty.
// `config_dir` stands in for /etc/pam.d unless it is empty.
ExternalVerdict check_pam(std::string_view user, std::string_view password,
                          std::string_view remote_host, const std::string& config_dir = {});

// `timeout` bounds connecting to each server, and each request.
ExternalVerdict check_ldap(const LdapOptions& options, std::string_view user,
                           std::string_view password,
                           std::chrono::seconds timeout = std::chrono::seconds(10));

}  // namespace cistern
