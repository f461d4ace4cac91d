#pragma once

#include <array>
#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "pooler/config/keywords.h"
#include "pooler/config/ldap_options.h"
#include "pooler/config/problem.h"

// The contents of auth_hba_file and auth_ident_file. auth/hba.h decides logins by them.

namespace cistern {

// What a client must do to log in.
struct AuthMethod {
  AuthType type = AuthType::Reject;
  std::string map;   // for Cert and Peer: an ident map's name, or empty
  LdapOptions ldap;  // for Ldap

  bool operator==(const AuthMethod&) const = default;
};

enum class HbaTransport : std::uint8_t { Local, Host, HostSsl, HostNoSsl };

// A database or user field.
struct HbaNames {
  std::vector<std::string> names;
  bool all = false;
  bool same_user = false;    // databases only
  bool replication = false;  // databases only
  bool unknowable = false;   // also holds what we cannot evaluate, such as +group
};

struct HbaAddress {
  enum class Kind : std::uint8_t { All, Ipv4, Ipv6, Unknowable };
  using Bytes = std::array<std::uint8_t, 16>;  // in network order; IPv4 takes the first four

  Kind kind = Kind::All;
  Bytes network{};
  Bytes mask{};
};

struct HbaRule {
  int line = 0;
  HbaTransport transport = HbaTransport::Host;
  HbaNames databases;
  HbaNames users;
  HbaAddress address;
  AuthMethod method;  // Reject where the line has a method or an option that we lack
};

struct IdentRule {
  std::string map;
  std::string system_user;
  std::string database_user;
  bool any_database_user = false;
};

// A malformed line is an error, and one that we cannot honour in full is a warning. `path` names
// the file in problems, and is where @file references start from.
std::vector<HbaRule> parse_hba(std::string_view text, const std::string& path, Findings& findings);
std::vector<IdentRule> parse_ident(std::string_view text, const std::string& path,
                                   Findings& findings);

}  // namespace cistern
