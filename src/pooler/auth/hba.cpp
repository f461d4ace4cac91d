#include "pooler/auth/hba.h"

#include <netinet/in.h>

#include <algorithm>
#include <cstring>
#include <optional>

namespace cistern {
namespace {

// Ordered so that the least of a rule's fields is the rule's own.
enum class Match : std::uint8_t { No, Maybe, Yes };

Match match_if(bool matches) { return matches ? Match::Yes : Match::No; }

bool transport_matches(HbaTransport transport, const LoginFacts& facts) {
  const bool tcp = facts.address.ss_family == AF_INET || facts.address.ss_family == AF_INET6;
  switch (transport) {
    case HbaTransport::Local: return facts.address.ss_family == AF_UNIX;
    case HbaTransport::Host: return tcp;
    case HbaTransport::HostSsl: return tcp && facts.tls;
    case HbaTransport::HostNoSsl: return tcp && !facts.tls;
  }
  return false;
}

Match match_address(const HbaAddress& range, const sockaddr_storage& address) {
  if (range.kind == HbaAddress::Kind::All) return Match::Yes;
  if (range.kind == HbaAddress::Kind::Unknowable) return Match::Maybe;

  HbaAddress::Bytes bytes{};
  HbaAddress::Kind kind = HbaAddress::Kind::Ipv4;
  if (address.ss_family == AF_INET) {
    std::memcpy(bytes.data(), &reinterpret_cast<const sockaddr_in&>(address).sin_addr, 4);
  } else if (const in6_addr& ip = reinterpret_cast<const sockaddr_in6&>(address).sin6_addr;
             IN6_IS_ADDR_V4MAPPED(&ip)) {
    std::memcpy(bytes.data(), ip.s6_addr + 12, 4);  // an IPv4 client on an IPv6 socket
  } else {
    std::memcpy(bytes.data(), ip.s6_addr, 16);
    kind = HbaAddress::Kind::Ipv6;
  }
  for (std::size_t i = 0; i < bytes.size(); ++i) {
    if (((bytes[i] ^ range.network[i]) & range.mask[i]) != 0) return Match::No;
  }
  return match_if(kind == range.kind);
}

Match match_name(const HbaNames& field, std::string_view name) {
  if (field.all || std::ranges::find(field.names, name) != field.names.end()) return Match::Yes;
  return field.unknowable ? Match::Maybe : Match::No;
}

Match match_database(const HbaNames& field, const LoginFacts& facts) {
  // Physical replication is not to any database, so not even `all` covers it.
  if (facts.physical_replication) return match_if(field.replication);
  if (field.same_user && facts.database == facts.user) return Match::Yes;
  return match_name(field, facts.database);
}

Match match_rule(const HbaRule& rule, const LoginFacts& facts) {
  if (!transport_matches(rule.transport, facts)) return Match::No;
  return std::min({match_address(rule.address, facts.address),
                   match_database(rule.databases, facts), match_name(rule.users, facts.user)});
}

}  // namespace

AuthMethod decide_by_hba(std::span<const HbaRule> rules, const LoginFacts& facts) {
  const AuthMethod* demanded = nullptr;  // by the rules that may match
  for (const HbaRule& rule : rules) {
    const Match match = match_rule(rule, facts);
    if (match == Match::No) continue;
    if (match == Match::Maybe && rule.method.type == AuthType::Trust) continue;
    if (demanded && *demanded != rule.method) break;
    if (match == Match::Yes) return rule.method;
    demanded = &rule.method;
  }
  return {.type = AuthType::Reject};
}

AuthMethod choose_auth_method(const Config& config, const LoginFacts& facts) {
  if (config.settings.auth_type == AuthType::Hba) return decide_by_hba(config.hba, facts);
  return {.type = config.settings.auth_type, .ldap = config.ldap};
}

bool ident_allows(std::span<const IdentRule> rules, std::string_view map,
                  std::string_view system_user, std::string_view database_user) {
  if (system_user.empty()) return false;
  if (map.empty()) return system_user == database_user;
  return std::ranges::any_of(rules, [&](const IdentRule& rule) {
    return rule.map == map && rule.system_user == system_user &&
           (rule.any_database_user || rule.database_user == database_user);
  });
}

}  // namespace cistern
