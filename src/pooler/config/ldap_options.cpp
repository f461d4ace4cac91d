#include "pooler/config/ldap_options.h"

#include <fmt/core.h>

#include <utility>

#include "common/percent_encoding.h"
#include "pooler/config/hba_fields.h"
#include "pooler/config/text.h"
#include "pooler/config/values.h"

namespace cistern {
namespace {

using values::Outcome;

constexpr std::string_view kLdapPasswordOption = "ldapbindpasswd";
constexpr std::pair<std::string_view, std::string LdapOptions::*> kLdapTextOptions[] = {
    {"ldapprefix", &LdapOptions::prefix},
    {"ldapsuffix", &LdapOptions::suffix},
    {"ldapbasedn", &LdapOptions::base_dn},
    {"ldapbinddn", &LdapOptions::bind_dn},
    {kLdapPasswordOption, &LdapOptions::bind_password},
    {"ldapsearchattribute", &LdapOptions::search_attribute},
    {"ldapsearchfilter", &LdapOptions::search_filter},
};
constexpr std::string_view kLdapSchemes[] = {"ldap", "ldaps"};
constexpr std::string_view kLdapScopes[] = {"base", "one", "sub"};

std::optional<std::string> percent_decoded(std::string_view text) {
  std::string result(text::take_until(text, "%"));
  while (!text.empty()) {
    const char byte = take_percent_escape(text).value_or('\0');
    if (byte == '\0') return std::nullopt;
    result += byte;
    result += text::take_until(text, "%");
  }
  return result;
}

// scheme://host[:port][/base[?attribute[?scope[?filter]]]] (RFC 4516)
Outcome set_ldap_url(LdapOptions& options, std::string_view url) {
  const auto scheme = values::parse_choice(text::take_until(url, ":"), kLdapSchemes);
  if (!scheme || !url.starts_with("://")) return std::unexpected("expected ldap:// or ldaps://");
  options.ldaps = *scheme == 1;
  url.remove_prefix(3);

  std::string_view host = text::take_until(url, "/");
  if (host.contains('@')) return std::unexpected("a login goes in ldapbinddn and ldapbindpasswd");
  if (const std::size_t colon = host.rfind(':'); colon != host.npos && !host.ends_with(']')) {
    const auto port = values::parse_integer(host.substr(colon + 1), 1, 65535);
    if (!port) return std::unexpected("its port: " + port.error());
    options.port = *port;
    host = host.substr(0, colon);
  }
  if (!host.empty()) options.servers = {std::string(host)};

  std::vector<std::string> parts;
  for (std::string_view part : text::split(url.substr(url.empty() ? 0 : 1), '?')) {
    auto decoded = percent_decoded(part);
    if (!decoded) return std::unexpected("a % must be followed by two hexadecimal digits");
    parts.push_back(std::move(*decoded));
  }
  if (parts.size() > 4) return std::unexpected("URL extensions are not supported");
  parts.resize(4);
  if (!parts[0].empty()) options.base_dn = parts[0];
  if (!parts[1].empty()) options.search_attribute = text::split(parts[1], ',').front();
  if (!parts[3].empty()) options.search_filter = parts[3];
  return values::store(options.scope, values::parse_keyword<LdapScope>(
                                          parts[2].empty() ? "base" : parts[2], kLdapScopes));
}

// Nothing if there is no such option.
std::optional<Outcome> set_ldap_option(LdapOptions& options, std::string_view name,
                                       std::string_view value) {
  for (const auto& [known, field] : kLdapTextOptions) {
    if (name != known) continue;
    options.*field = value;
    return Outcome();
  }
  using values::store;
  if (name == "ldapurl") return set_ldap_url(options, value);
  if (name == "ldapserver") return store(options.servers, values::parse_list(value));
  if (name == "ldapport") return store(options.port, values::parse_integer(value, 1, 65535));
  if (name == "ldaptls") return store(options.start_tls, values::parse_flag(value));
  if (name == "ldapscheme") return store(options.ldaps, values::parse_choice(value, kLdapSchemes));
  return std::nullopt;
}

Outcome check_ldap_options(const LdapOptions& options) {
  const bool simple = !options.prefix.empty() || !options.suffix.empty();
  const bool search = options.searches() || !options.bind_dn.empty() ||
                      !options.bind_password.empty() || !options.search_attribute.empty() ||
                      !options.search_filter.empty();
  if (options.servers.empty()) return std::unexpected("LDAP needs ldapserver or ldapurl");
  if (simple && search) {
    return std::unexpected("ldapprefix and ldapsuffix cannot be mixed with options for searching");
  }
  if (!simple && !options.searches()) {
    return std::unexpected("LDAP needs ldapbasedn, ldapprefix or ldapsuffix");
  }
  if (!options.search_attribute.empty() && !options.search_filter.empty()) {
    return std::unexpected("ldapsearchattribute and ldapsearchfilter cannot be used together");
  }
  return {};
}

}  // namespace

std::expected<LdapOptions, std::string> parse_ldap_options(std::span<const std::string> words) {
  LdapOptions options;
  for (std::string_view word : words) {
    const std::string name = text::to_lower(text::take_until(word, "="));
    const auto outcome =
        word.empty() ? std::nullopt : set_ldap_option(options, name, word.substr(1));
    if (!outcome) {
      // Anything else may be a stray piece of a password.
      if (name.starts_with("ldap")) {
        return std::unexpected(fmt::format("unknown LDAP option \"{}\"", name));
      }
      return std::unexpected("unknown LDAP option; a value with commas or blanks needs quotes");
    }
    if (!*outcome) return std::unexpected(fmt::format("{}: {}", name, outcome->error()));
  }
  if (const Outcome valid = check_ldap_options(options); !valid) {
    return std::unexpected(valid.error());
  }
  return options;
}

std::expected<LdapOptions, std::string> parse_ldap_options(std::string_view text) {
  const auto fields = split_hba_fields(text);
  if (!fields) return std::unexpected(fields.error());
  return parse_ldap_options(words_of(*fields));
}

std::string mask_ldap_password(std::string_view text) {
  const std::size_t start = text::to_lower(text).find(kLdapPasswordOption);
  if (start == std::string::npos) return std::string(text);
  // Cutting off the rest is safe however the value is quoted.
  return fmt::format("{}{}=********", text.substr(0, start), kLdapPasswordOption);
}

}  // namespace cistern
