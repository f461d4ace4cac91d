#include "pooler/net/socket_options.h"

#include <netinet/in.h>
#include <netinet/tcp.h>
#include <sys/socket.h>

#include <algorithm>
#include <cerrno>
#include <cstring>

#include "pooler/log/log.h"

namespace cistern {

void tune_socket(int fd, bool is_unix, const Settings& settings) {
  if (is_unix) return;
  const auto set = [fd](int level, int option, const char* name, int value) {
    if (setsockopt(fd, level, option, &value, sizeof value) == 0) return;
    log_warning("cannot apply {} = {}: {}", name, value, std::strerror(errno));
  };
  const auto set_unless_zero = [&](int level, int option, const char* name, int value) {
    if (value != 0) set(level, option, name, value);
  };

  set(IPPROTO_TCP, TCP_NODELAY, "TCP_NODELAY", 1);
  set(SOL_SOCKET, SO_KEEPALIVE, "tcp_keepalive", settings.tcp_keepalive ? 1 : 0);
  set(IPPROTO_TCP, TCP_USER_TIMEOUT, "tcp_user_timeout", settings.tcp_user_timeout);
  set_unless_zero(IPPROTO_TCP, TCP_KEEPCNT, "tcp_keepcnt", settings.tcp_keepcnt);
  set_unless_zero(IPPROTO_TCP, TCP_KEEPIDLE, "tcp_keepidle", settings.tcp_keepidle);
  set_unless_zero(IPPROTO_TCP, TCP_KEEPINTVL, "tcp_keepintvl", settings.tcp_keepintvl);
  set_unless_zero(SOL_SOCKET, SO_SNDBUF, "tcp_socket_buffer", settings.tcp_socket_buffer);
  set_unless_zero(SOL_SOCKET, SO_RCVBUF, "tcp_socket_buffer", settings.tcp_socket_buffer);
  // A buffer must hold two segments. A lone one, such as loopback's 64 kB, fills it until the
  // peer's delayed acknowledgement comes, 40 ms later.
  constexpr int kSmallestSegment = 536;
  constexpr int kLargestLimit = 32767;
  if (const int half = settings.tcp_socket_buffer / 2; half > 0 && half <= kLargestLimit) {
    set(IPPROTO_TCP, TCP_MAXSEG, "tcp_socket_buffer", std::max(half, kSmallestSegment));
  }
}

Address local_address(int fd) {
  SocketAddress name;
  return getsockname(fd, name.get(), &name.size) == 0 ? Address::from(name.storage) : Address();
}

}  // namespace cistern
