#include "insights/web/listener.h"

#include <arpa/inet.h>
#include <fmt/core.h>
#include <netdb.h>
#include <sys/socket.h>

#include <cerrno>
#include <cstring>

#include "insights/text/escape.h"
#include "insights/text/units.h"

namespace cistern::insights {
namespace {

// Names and SQL are only ever put in the page as text. Should that fail, they still cannot run.
HttpServer::Options server_options() {
  return {.threads = 3,
          .connections = 300,
          .idle_seconds = 30,
          .headers = {
              {"Content-Security-Policy",
               "default-src 'self'; base-uri 'none'; form-action 'none'; frame-ancestors 'none'"},
              {"X-Content-Type-Options", "nosniff"},
              {"Referrer-Policy", "no-referrer"},
              {"Cross-Origin-Resource-Policy", "same-origin"},
              {"Cache-Control", "no-store"}}};
}

Result<Fd> listen_on(ListenAddress& address) {
  const addrinfo hints{.ai_flags = AI_NUMERICHOST | AI_NUMERICSERV, .ai_socktype = SOCK_STREAM};
  addrinfo* found = nullptr;
  const int status =
      getaddrinfo(address.host.c_str(), std::to_string(address.port).c_str(), &hints, &found);
  if (status != 0) return failure(gai_strerror(status));
  const std::unique_ptr<addrinfo, decltype(&freeaddrinfo)> owner(found, freeaddrinfo);

  Fd listener(socket(found->ai_family, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0));
  if (!listener) return failure(std::strerror(errno));
  const int on = 1;
  sockaddr_in6 bound{};  // the port is at the same place in both families
  socklen_t length = sizeof bound;
  if (setsockopt(listener.get(), SOL_SOCKET, SO_REUSEADDR, &on, sizeof on) != 0 ||
      bind(listener.get(), found->ai_addr, found->ai_addrlen) != 0 ||
      listen(listener.get(), SOMAXCONN) != 0 ||
      getsockname(listener.get(), reinterpret_cast<sockaddr*>(&bound), &length) != 0) {
    return failure(std::strerror(errno));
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

Result<std::unique_ptr<HttpServer>> serve_on(ListenAddress& address, HttpServer::Handler handler) {
  auto listener = listen_on(address);
  if (!listener) {
    return failure(fmt::format("cannot listen on {} port {}: {}; --listen names another address",
                               address.host, address.port, listener.error()));
  }
  auto server = HttpServer::start(std::move(*listener), server_options(), std::move(handler));
  if (!server) return failure("cannot start the web server");
  return server;
}

}  // namespace cistern::insights
