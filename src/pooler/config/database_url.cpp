#include "pooler/config/database_url.h"

#include <absl/strings/ascii.h>
#include <fmt/format.h>

#include <algorithm>

#include "common/percent_encoding.h"
#include "pooler/config/entries.h"
#include "pooler/config/text.h"

namespace cistern {
namespace {

constexpr std::string_view kEncodingAdvice =
    "; in a password, write / as %2F, @ as %40, & as %26 and % as %25";

constexpr std::pair<std::string_view, std::string_view> kUrlSettings[] = {
    {"sslmode", "server_tls_sslmode"},
    {"sslrootcert", "server_tls_ca_file"},
    {"sslcert", "server_tls_cert_file"},
    {"sslkey", "server_tls_key_file"},
    {"channel_binding", "server_channel_binding"},
    {"connect_timeout", "server_connect_timeout"},
};

// Frameworks write postgresql+psycopg:// and postgis://.
bool starts_with_scheme(std::string_view text) {
  const std::string_view scheme = text::take_until(text, ":,");
  return scheme.starts_with("postg") && text.starts_with("://");
}

class UrlReader {
 public:
  values::Parsed<DatabaseUrl> read(std::string_view rest) {
    if (!starts_with_scheme(rest))
      return std::unexpected("expected a URL such as postgres://user:password@host:5432/database");
    rest.remove_prefix(rest.find("://") + 3);
    if (const std::size_t at = rest.substr(0, rest.find('/')).rfind('@'); at != rest.npos) {
      std::string_view login = rest.substr(0, at);
      url_.user = decode(text::take_until(login, ":"));
      if (!login.empty()) url_.password = decode(login.substr(1));
      rest.remove_prefix(at + 1);
    }
    read_hosts(text::take_until(rest, "/?"));
    const std::string_view path = text::take_until(rest, "?");
    if (path.contains('@')) fail("there is an @ after the host", kEncodingAdvice);
    if (!path.empty()) url_.dbname = decode(path.substr(1));
    if (rest.ends_with('&')) rest.remove_suffix(1);
    if (rest.size() > 1) {
      for (const std::string_view each : text::split(rest.substr(1), '&')) read_parameter(each);
    }
    follow_libpq();
    if (!error_.empty()) return std::unexpected(error_);
    return url_;
  }

 private:
  void fail(std::string_view error, std::string_view advice = {}) {
    if (error_.empty()) error_ = fmt::format("{}{}", error, advice);
  }

  std::string decode(std::string_view text) {
    std::string decoded;
    while (!text.empty()) {
      const auto escaped = take_percent_escape(text);
      if (!escaped && text[0] == '%')
        fail("a % is not followed by two hexadecimal digits", kEncodingAdvice);
      decoded += escaped ? *escaped : text[0];
      if (!escaped) text.remove_prefix(1);
      if (absl::ascii_iscntrl(decoded.back())) fail("it holds a control character");
    }
    return decoded;
  }

  void read_hosts(std::string_view list) {
    if (list.empty()) return;
    std::vector<std::string> hosts;
    std::vector<std::string_view> ports;
    for (std::string_view each : text::split(list, ',')) {
      const bool bracketed = each.starts_with('[');
      hosts.push_back(decode(text::take_until(each, bracketed ? "]" : ":").substr(bracketed)));
      if (bracketed && each.empty()) return fail("an IPv6 address has no closing ]");
      each.remove_prefix(bracketed);
      const std::string_view port = each.empty() || each == ":" ? "5432" : each.substr(1);
      if ((!each.empty() && each[0] != ':') || !text::whole_number<std::uint16_t>(port))
        return fail("the port is not a number up to 65535", kEncodingAdvice);
      ports.push_back(port);
    }
    url_.options["host"] = fmt::format("{}", fmt::join(hosts, ","));
    if (std::ranges::count(ports, ports[0]) == std::ssize(ports)) ports.resize(1);
    url_.options["port"] = fmt::format("{}", fmt::join(ports, ","));
  }

  void read_parameter(std::string_view rest) {
    const std::string name = decode(text::take_until(rest, "="));
    if (rest.empty()) return fail("a parameter has no =", kEncodingAdvice);
    std::string value = decode(rest.substr(1));
    const auto* setting =
        std::ranges::find_if(kUrlSettings, [&](const auto& each) { return each.first == name; });
    if (setting != std::end(kUrlSettings)) {
      url_.settings[std::string(setting->second)] = std::move(value);
    } else if (name == "ssl" && value == "true") {
      url_.settings["server_tls_sslmode"] = "require";
    } else if (name == "user" || name == "password" || name == "dbname") {
      (name == "user" ? url_.user : name == "dbname" ? url_.dbname : url_.password) = value;
    } else if (is_database_option(name)) {
      url_.options[name] = std::move(value);
    } else if (rest.contains('@')) {
      fail("there is an @ after the host", kEncodingAdvice);  // `name` may be part of a password
    } else {
      fail(fmt::format("the parameter \"{}\" means nothing to the pooler", name),
           "; move it to the URL that clients use");
    }
  }

  void follow_libpq() {
    // This asks libpq for the client's locale, and no server accepts it.
    if (const auto encoding = url_.options.find("client_encoding");
        encoding != url_.options.end() && encoding->second == "auto") {
      url_.options.erase(encoding);
    }
    if (const auto host = url_.options.find("host");
        host != url_.options.end() && host->second.contains(',')) {
      std::string& balance = url_.options.emplace("load_balance_hosts", "disable").first->second;
      if (balance == "random") balance = "round-robin";
    }
    const auto authority = url_.settings.find("server_tls_ca_file");
    if (authority == url_.settings.end()) return;
    const bool system = authority->second == "system";
    if (system) url_.settings.erase(authority);
    std::string& mode =
        url_.settings.emplace("server_tls_sslmode", system ? "verify-full" : "prefer")
            .first->second;
    if (system && mode != "verify-full") fail("sslrootcert=system needs sslmode=verify-full");
    if (mode == "require") mode = "verify-ca";
  }

  DatabaseUrl url_;
  std::string error_;  // the first
};

}  // namespace

values::Parsed<DatabaseUrl> DatabaseUrl::parse(std::string_view text) {
  return UrlReader().read(values::unquoted(text::trim(text)));
}

std::string DatabaseUrl::entry_options() const {
  std::string line;
  for (const auto& [name, value] : options) {
    const bool plain = !value.empty() && value.find_first_of(" \t\r\n'\";#") == value.npos;
    line += fmt::format("{}{}={}", line.empty() ? "" : " ", name,
                        plain ? value : text::quoted(value, '\''));
  }
  return line;
}

std::vector<std::string> split_urls(std::string_view list) {
  std::vector<std::string> urls;
  while (!(list = text::trim(list)).empty()) {
    bool first = true;
    for (const std::string_view part : text::split(text::take_until(list, text::kBlanks), ',')) {
      if (part.empty()) continue;
      if (std::exchange(first, false) || starts_with_scheme(part)) {
        urls.emplace_back(part);
      } else {
        urls.back() += fmt::format(",{}", part);
      }
    }
  }
  return urls;
}

std::string percent_encode(std::string_view text) {
  std::string encoded;
  for (const char c : text) {
    const bool plain = absl::ascii_isalnum(c) || std::string_view("-._~").contains(c);
    encoded += plain ? std::string(1, c) : fmt::format("%{:02X}", static_cast<unsigned char>(c));
  }
  return encoded;
}

}  // namespace cistern
