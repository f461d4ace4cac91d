#pragma once

#include <functional>
#include <map>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "common/posix/fd.h"

namespace cistern {

struct HttpRequest {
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

struct HttpResponse {
  unsigned status = 200;
  std::string_view type = "text/plain; charset=utf-8";
  std::string body;
  std::vector<std::pair<std::string, std::string>> headers;
};

// Serves HTTP on threads of its own until it is destroyed.
class HttpServer {
 public:
  // Runs on several threads at once. An exception becomes a 500.
  using Handler = std::function<HttpResponse(const HttpRequest&)>;

  struct Options {
    unsigned threads = 0;  // 0 gives each connection its own
    unsigned connections = 0;
    unsigned connections_of_a_caller = 0;  // 0 is no limit
    unsigned idle_seconds = 0;
    std::size_t request_memory = 32 << 10;
    std::vector<std::pair<std::string, std::string>> headers;  // of every response
  };

  // Null on failure.
  static std::unique_ptr<HttpServer> start(Fd listener, Options options, Handler handler);
  ~HttpServer();

 private:
  struct Daemon;
  explicit HttpServer(std::unique_ptr<Daemon> daemon);

  std::unique_ptr<Daemon> daemon_;
};

}  // namespace cistern
