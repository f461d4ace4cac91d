#include "insights/web/access.h"

#include <openssl/crypto.h>
#include <openssl/sha.h>
#include <strings.h>

#include <algorithm>
#include <array>

#include "insights/text/units.h"
#include "insights/web/listener.h"

namespace cistern::insights {
namespace {

// The name or address in a Host header.
std::string host_name(std::string_view header) {
  const std::size_t colon = header.rfind(':');
  if (colon != std::string_view::npos && parse_integer(header.substr(colon + 1))) {
    header = header.substr(0, colon);
  }
  if (header.starts_with('[') && header.ends_with(']')) {
    header = header.substr(1, header.size() - 2);
  }
  return std::string(header);
}

// Digests are compared, so that the time taken shows neither the contents nor the length.
bool same_secret(std::string_view a, std::string_view b) {
  const auto digest = [](std::string_view text) {
    std::array<unsigned char, SHA256_DIGEST_LENGTH> sum{};
    SHA256(reinterpret_cast<const unsigned char*>(text.data()), text.size(), sum.data());
    return sum;
  };
  return CRYPTO_memcmp(digest(a).data(), digest(b).data(), SHA256_DIGEST_LENGTH) == 0;
}

}  // namespace

std::string link_cookie(const HttpRequest& request) {
  const auto port = parse_integer(request.host.substr(request.host.rfind(':') + 1));
  return "cistern_insights_" + std::to_string(port.value_or(0)) + "=1";
}

std::optional<HttpResponse> AccessRules::check(const HttpRequest& request) const {
  // Any web site can point its own name at this address, and so make a browser fetch from it. The
  // Host header then carries that name.
  const std::string name = host_name(request.host);
  const auto is_name = [&](const std::string& known) {
    return strcasecmp(name.c_str(), host_name(known).c_str()) == 0;
  };
  const bool ours =
      is_numeric_address(name) && (!loopback_only || ListenAddress{name}.is_loopback());
  if (!ours && !is_name("localhost") && std::ranges::none_of(hosts, is_name)) {
    return HttpResponse{
        .status = 403,
        .body = "This server does not answer to that Host. Start it with --allow-host NAME.\n"};
  }
  // The page keeps the token of its link in the browser's storage, and not in a cookie, which would
  // also go to other users' servers on this host. A reload must fetch the page without it. That
  // holds no data, so the cookie need only say that there is no call to ask for a password.
  const bool for_data = request.path.starts_with("/api/") || request.path == "/metrics";
  if (!for_data && request.cookies.contains(link_cookie(request))) return std::nullopt;
  if (!same_secret(request.token, token) && !same_secret(request.parameter("token"), token)) {
    return HttpResponse{
        .status = 401,
        .body =
            "Open the link that cistern-insights printed, or give its token as the password, "
            "with any user name, or as a bearer token.\n",
        .headers = {{"WWW-Authenticate", R"(Basic realm="Cistern Insights", charset="UTF-8")"}}};
  }
  return std::nullopt;
}

}  // namespace cistern::insights
