#include "insights/web/http.h"

#include <arpa/inet.h>
#include <fmt/core.h>
#include <microhttpd.h>
#include <netdb.h>
#include <strings.h>
#include <sys/socket.h>
#include <unistd.h>

#include <cerrno>
#include <cstring>

#include "insights/text/escape.h"
#include "insights/text/units.h"

namespace cistern::insights {
namespace {

constexpr unsigned kServerThreads = 3;
constexpr unsigned kMostBrowserConnections = 300;
constexpr unsigned kIdleConnectionSeconds = 30;

// Names and SQL are only ever put in the page as text. Should that fail, they still cannot run.
constexpr std::pair<const char*, const char*> kSafetyHeaders[] = {
    {"Content-Security-Policy",
     "default-src 'self'; base-uri 'none'; form-action 'none'; frame-ancestors 'none'"},
    {"X-Content-Type-Options", "nosniff"},
    {"Referrer-Policy", "no-referrer"},
    {"Cross-Origin-Resource-Policy", "same-origin"},
    {"Cache-Control", "no-store"}};

Request read_request(MHD_Connection* connection, const char* path, const char* method) {
  const auto header = [&](const char* name) -> std::string {
    const char* const value = MHD_lookup_connection_value(connection, MHD_HEADER_KIND, name);
    return value == nullptr ? "" : value;
  };
  Request request{
      .method = method, .path = path, .host = header("Host"), .cookies = header("Cookie")};
  if (const std::string authorization = header("Authorization");
      strncasecmp(authorization.c_str(), "Bearer ", 7) == 0) {
    request.token = authorization.substr(7);
  } else {
    char* password = nullptr;
    MHD_free(MHD_basic_auth_get_username_password(connection, &password));
    if (password != nullptr) request.token = password;
    MHD_free(password);
  }
  MHD_get_connection_values(
      connection, MHD_GET_ARGUMENT_KIND,
      [](void* target, MHD_ValueKind, const char* key, const char* value) {
        static_cast<Request*>(target)->query.emplace(key, value == nullptr ? "" : value);
        return MHD_YES;
      },
      &request);
  return request;
}

MHD_Result send_response(MHD_Connection* connection, Response& response) {
  MHD_Response* const reply = MHD_create_response_from_buffer(
      response.body.size(), response.body.data(), MHD_RESPMEM_MUST_COPY);
  if (reply == nullptr) return MHD_NO;
  response.headers.emplace_back("Content-Type", response.type);
  for (const auto& [name, value] : kSafetyHeaders) MHD_add_response_header(reply, name, value);
  for (const auto& [name, value] : response.headers) {
    MHD_add_response_header(reply, name.c_str(), value.c_str());
  }
  const MHD_Result queued = MHD_queue_response(connection, response.status, reply);
  MHD_destroy_response(reply);
  return queued;
}

MHD_Result on_request(void* handler, MHD_Connection* connection, const char* path,
                      const char* method, const char*, const char*, std::size_t* upload_size,
                      void** state) {
  // Answering the first call, which has only the headers, would close the connection.
  if (std::exchange(*state, handler) == nullptr || std::exchange(*upload_size, 0) > 0) {
    return MHD_YES;
  }
  try {
    Response response =
        (*static_cast<HttpServer::Handler*>(handler))(read_request(connection, path, method));
    return send_response(connection, response);
  } catch (const std::exception& error) {
    Response response{.status = 500, .body = error.what()};
    return send_response(connection, response);
  }
}

// Returns a listening socket, and sets the port if it was left open.
Result<int> listen_on(ListenAddress& address) {
  const addrinfo hints{.ai_flags = AI_NUMERICHOST | AI_NUMERICSERV, .ai_socktype = SOCK_STREAM};
  addrinfo* found = nullptr;
  const int status =
      getaddrinfo(address.host.c_str(), std::to_string(address.port).c_str(), &hints, &found);
  if (status != 0) return failure(gai_strerror(status));
  const std::unique_ptr<addrinfo, decltype(&freeaddrinfo)> owner(found, freeaddrinfo);

  const int listener = socket(found->ai_family, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);
  if (listener < 0) return failure(std::strerror(errno));
  const int on = 1;
  sockaddr_in6 bound{};  // the port is at the same place in both families
  socklen_t length = sizeof bound;
  if (setsockopt(listener, SOL_SOCKET, SO_REUSEADDR, &on, sizeof on) != 0 ||
      bind(listener, found->ai_addr, found->ai_addrlen) != 0 || listen(listener, SOMAXCONN) != 0 ||
      getsockname(listener, reinterpret_cast<sockaddr*>(&bound), &length) != 0) {
    const int error = errno;
    close(listener);
    return failure(std::strerror(error));
  }
  address.port = ntohs(bound.sin6_port);
  return listener;
}

}  // namespace

bool is_numeric_address(const std::string& host) {
  in6_addr parsed{};
  return inet_pton(host.contains(':') ? AF_INET6 : AF_INET, host.c_str(), &parsed) == 1;
}

Result<ListenAddress> ListenAddress::parse(std::string_view text) {
  const std::size_t colon = text.rfind(':');
  std::string host(colon == std::string_view::npos ? "localhost" : text.substr(0, colon));
  if (host == "localhost") host = "127.0.0.1";
  if (host.starts_with('[') && host.ends_with(']')) host = host.substr(1, host.size() - 2);
  const auto port = parse_integer(text.substr(colon + 1));
  if (!port || *port < 0 || *port > 65535 || !is_numeric_address(host)) {
    return failure(fmt::format("\"{}\" is not an address; write 8432, 127.0.0.1:8432 or [::1]:8432",
                               printable(text)));
  }
  return ListenAddress{host, static_cast<int>(*port)};
}

bool ListenAddress::is_loopback() const { return host.starts_with("127.") || host == "::1"; }

std::string ListenAddress::url() const {
  return fmt::format("http://{}:{}/", host.contains(':') ? '[' + host + ']' : host, port);
}

Result<HttpServer> HttpServer::start(ListenAddress address, Handler handler) {
  const auto listener = listen_on(address);
  if (!listener) {
    return failure(fmt::format("cannot listen on {} port {}: {}; --listen names another address",
                               address.host, address.port, listener.error()));
  }
  HttpServer server;
  server.address_ = std::move(address);
  server.handler_ = std::make_unique<Handler>(std::move(handler));
  server.daemon_.reset(MHD_start_daemon(
      MHD_USE_AUTO_INTERNAL_THREAD, 0, nullptr, nullptr, on_request, server.handler_.get(),
      MHD_OPTION_LISTEN_SOCKET, *listener, MHD_OPTION_THREAD_POOL_SIZE, kServerThreads,
      MHD_OPTION_CONNECTION_LIMIT, kMostBrowserConnections, MHD_OPTION_CONNECTION_TIMEOUT,
      kIdleConnectionSeconds, MHD_OPTION_END));
  if (!server.daemon_) return failure("cannot start the web server");
  return server;
}

void HttpServer::Stopper::operator()(MHD_Daemon* daemon) const { MHD_stop_daemon(daemon); }

}  // namespace cistern::insights
