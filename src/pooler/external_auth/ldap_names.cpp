#include "pooler/external_auth/ldap_names.h"

#include <fmt/core.h>

#include <algorithm>

namespace cistern {
namespace {

// Both DNs and filters take a backslash and two digits for any byte.
std::string hex_escaped(char c) { return fmt::format("\\{:02x}", static_cast<unsigned char>(c)); }

std::string escape_bytes(std::string_view value, std::string_view special) {
  std::string result;
  for (char c : value) result += c == '\0' || special.contains(c) ? hex_escaped(c) : std::string{c};
  return result;
}

}  // namespace

std::string ldap_bind_name(const LdapOptions& options, std::string_view user) {
  std::string value = escape_bytes(user, "\"+,;<>\\=");
  if (value.ends_with(' ')) value.replace(value.size() - 1, 1, hex_escaped(' '));
  if (value.starts_with(' ') || value.starts_with('#')) value.replace(0, 1, hex_escaped(value[0]));
  return options.prefix + value + options.suffix;
}

std::string ldap_search_filter(const LdapOptions& options, std::string_view user) {
  const std::string value = escape_bytes(user, "*()\\");
  if (options.search_filter.empty()) {
    return fmt::format("({}={})",
                       options.search_attribute.empty() ? "uid" : options.search_attribute, value);
  }
  static constexpr std::string_view kPlaceholder = "$username";
  std::string filter = options.search_filter;
  for (std::size_t at = filter.find(kPlaceholder); at != std::string::npos;
       at = filter.find(kPlaceholder, at + value.size())) {
    filter.replace(at, kPlaceholder.size(), value);
  }
  return filter;
}

std::string ldap_server_uris(const LdapOptions& options) {
  const int port = options.port.value_or(options.ldaps ? 636 : 389);
  std::string uris;
  for (std::string host : options.servers) {
    if (!host.starts_with('[') && std::ranges::count(host, ':') > 1)
      host = fmt::format("[{}]", host);
    if (host.ends_with(']') || !host.contains(':')) host += fmt::format(":{}", port);
    uris +=
        fmt::format("{}{}://{}", uris.empty() ? "" : " ", options.ldaps ? "ldaps" : "ldap", host);
  }
  return uris;
}

}  // namespace cistern
