#pragma once

#include <sys/socket.h>

#include <span>
#include <string_view>

#include "pooler/config/config.h"
#include "pooler/config/hba_file.h"

namespace cistern {

// What is known of a client before it authenticates.
struct LoginFacts {
  sockaddr_storage address{};  // AF_UNIX, AF_INET or AF_INET6
  bool tls = false;
  std::string_view database;
  std::string_view user;
  bool physical_replication = false;  // logical replication counts as an ordinary connection
};

// The method of the first rule that matches, or Reject.
//
// A rule that may or may not match (it names a +group, say) is passed over only if that cannot
// matter: it is a trust rule, or asks for just what the matching rule does. Otherwise it rejects.
AuthMethod decide_by_hba(std::span<const HbaRule> rules, const LoginFacts& facts);

// auth_type, or the HBA file's decision when that is hba. The result's type is never Hba.
AuthMethod choose_auth_method(const Config& config, const LoginFacts& facts);

// Whether `system_user` (a certificate's common name, or a Unix socket peer's user name) may log
// in as `database_user`. With an empty `map` the two must be equal.
bool ident_allows(std::span<const IdentRule> rules, std::string_view map,
                  std::string_view system_user, std::string_view database_user);

}  // namespace cistern
