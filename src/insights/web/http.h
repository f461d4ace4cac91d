#pragma once

#include <functional>
#include <map>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "insights/text/result.h"

struct MHD_Daemon;

namespace cistern::insights {

struct Request {
  std::string method;
  std::string path;
  std::string host;
  std::string token;  // a bearer token, or the password of basic authentication
  std::string cookies;
  std::multimap<std::string, std::string, std::less<>> query;

  // Empty if the query string has none of that name.
  std::string_view parameter(std::string_view name) const {
    const auto found = query.find(name);
    return found == query.end() ? std::string_view() : found->second;
  }
};

struct Response {
  unsigned status = 200;
  std::string_view type = "text/plain; charset=utf-8";
  std::string body;
  std::vector<std::pair<std::string, std::string>> headers;
};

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

// Serves until destroyed. The handler runs on several threads at once.
class HttpServer {
 public:
  using Handler = std::function<Response(const Request&)>;

  static Result<HttpServer> start(ListenAddress address, Handler handler);

  // With the port that was really taken.
  const ListenAddress& address() const { return address_; }

 private:
  struct Stopper {
    void operator()(MHD_Daemon* daemon) const;
  };

  ListenAddress address_;
  std::unique_ptr<Handler> handler_;
  std::unique_ptr<MHD_Daemon, Stopper> daemon_;
};

}  // namespace cistern::insights
