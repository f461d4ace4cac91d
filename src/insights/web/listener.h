#pragma once

#include <memory>
#include <string>
#include <string_view>

#include "common/http/http_server.h"
#include "insights/text/result.h"

namespace cistern::insights {

struct ListenAddress {
  std::string host;  // a numeric address
  int port = 0;      // 0 takes any free one

  // "8432", "127.0.0.1:8432", "[::1]:8432" or "localhost:8432".
  static Result<ListenAddress> parse(std::string_view text);

  bool is_loopback() const;
  std::string url() const;
};

// Whether `host` is a numeric IPv4 or IPv6 address, without brackets.
bool is_numeric_address(const std::string& host);

// Serves the dashboard's way, and sets the port if it was left open.
Result<std::unique_ptr<HttpServer>> serve_on(ListenAddress& address, HttpServer::Handler handler);

}  // namespace cistern::insights
