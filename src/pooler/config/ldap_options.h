#pragma once

#include <cstdint>
#include <expected>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

namespace cistern {

enum class LdapScope : std::uint8_t { Base, OneLevel, Subtree };

// How to check a password against a directory. The options are those of pg_hba.conf.
struct LdapOptions {
  std::vector<std::string> servers;  // tried in turn; each may end in :port
  std::optional<std::uint16_t> port;
  bool ldaps = false;
  bool start_tls = false;

  // Simple bind, as prefix + user + suffix.
  std::string prefix;
  std::string suffix;

  // Search, then bind as the entry found.
  std::string base_dn;
  std::string bind_dn;
  std::string bind_password;
  std::string search_attribute;
  std::string search_filter;  // $username stands for the user
  LdapScope scope = LdapScope::Subtree;

  bool searches() const { return !base_dn.empty(); }
  bool operator==(const LdapOptions&) const = default;
};

// From `name=value` words with their quotes removed, as an HBA line gives them.
std::expected<LdapOptions, std::string> parse_ldap_options(std::span<const std::string> words);

// From the text of auth_ldap_options.
std::expected<LdapOptions, std::string> parse_ldap_options(std::string_view text);

// The text of auth_ldap_options, fit to be shown.
std::string mask_ldap_password(std::string_view text);

}  // namespace cistern
