#pragma once

#include <optional>
#include <string>
#include <vector>

#include "common/http/http_server.h"

namespace cistern::insights {

// The cookie of a browser that came by the link with the token. Cookies know no ports, so it names
// the port.
std::string link_cookie(const HttpRequest& request);

// Who may see the dashboard.
struct AccessRules {
  std::string token;
  std::vector<std::string> hosts;  // names to answer to, beside localhost
  bool loopback_only = true;       // otherwise any numeric address may be the Host

  // The refusal, if the request gets one.
  std::optional<HttpResponse> check(const HttpRequest& request) const;
};

}  // namespace cistern::insights
