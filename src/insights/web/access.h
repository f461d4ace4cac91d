#pragma once

#include <optional>
#include <string>
#include <vector>

#include "insights/web/http.h"

namespace cistern::insights {

// Who may see the dashboard.
struct AccessRules {
  std::string token;               // empty if none is asked for
  std::vector<std::string> hosts;  // names to answer to, beside localhost
  bool loopback_only = true;       // otherwise any numeric address may be the Host

  // The refusal, if the request gets one.
  std::optional<Response> check(const Request& request) const;
};

}  // namespace cistern::insights
