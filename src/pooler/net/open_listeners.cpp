#include <fcntl.h>
#include <grp.h>
#include <netdb.h>
#include <netinet/in.h>
#include <sys/stat.h>

#include <algorithm>
#include <cerrno>
#include <cstdlib>
#include <cstring>

#include "pooler/config/text.h"
#include "pooler/log/log.h"
#include "pooler/net/listener.h"

namespace cistern {
namespace {

using Listeners = std::expected<std::vector<Listener>, std::string>;

constexpr int kListenerType = SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC;

// Socket activation, as sd_listen_fds(3) describes it.

int activated_count() {
  const char* pid = std::getenv("LISTEN_PID");
  const char* count = std::getenv("LISTEN_FDS");
  if (pid == nullptr || count == nullptr || text::whole_number<pid_t>(pid) != getpid()) return 0;
  return text::whole_number<int>(count).value_or(0);
}

Listeners adopt_activated(int count, const Settings& settings) {
  constexpr int kFirstFd = 3;
  std::vector<Listener> listeners;
  for (int fd = kFirstFd; fd - kFirstFd < count; ++fd) {
    int listening = 0;
    socklen_t size = sizeof listening;
    if (getsockopt(fd, SOL_SOCKET, SO_ACCEPTCONN, &listening, &size) != 0 || listening == 0) {
      return std::unexpected(fmt::format(
          "descriptor {} from systemd is not a listening socket: use ListenStream and Accept=no",
          fd));
    }
    fcntl(fd, F_SETFD, FD_CLOEXEC);
    fcntl(fd, F_SETFL, fcntl(fd, F_GETFL) | O_NONBLOCK);
    listeners.emplace_back(Fd(fd)).tune(settings);
  }
  log_info("using the sockets passed by systemd in place of listen_addr and unix_socket_dir");
  return listeners;
}

// TCP

bool is_wildcard(const Address& address) {
  return std::ranges::all_of(address.bytes(), [](std::uint8_t byte) { return byte == 0; });
}

std::vector<Address> addresses_named(const std::string& name, std::uint16_t port) {
  if (name == "*") return {*Address::parse("0.0.0.0", port), *Address::parse("::", port)};
  const addrinfo hints{.ai_socktype = SOCK_STREAM};
  addrinfo* found = nullptr;
  if (const int error = getaddrinfo(name.c_str(), nullptr, &hints, &found); error != 0) {
    log_warning("cannot listen on {}: {}", name, gai_strerror(error));
    return {};
  }
  std::vector<Address> addresses;
  for (const addrinfo* entry = found; entry != nullptr; entry = entry->ai_next) {
    addresses.push_back(Address::from(entry->ai_addr).with_port(port));
  }
  freeaddrinfo(found);
  return addresses;
}

// Without repeats, or those that a wildcard covers: binding either would fail.
std::vector<Address> listen_addresses(const Settings& settings) {
  std::vector<Address> kept;
  const auto covers = [](const Address& wide, const Address& narrow) {
    return wide == narrow || (wide.family() == narrow.family() && is_wildcard(wide));
  };
  for (const std::string& name : settings.listen_addr) {
    for (const Address& address : addresses_named(name, settings.listen_port)) {
      if (std::ranges::any_of(kept, [&](auto& other) { return covers(other, address); })) continue;
      std::erase_if(kept, [&](auto& other) { return covers(address, other); });
      kept.push_back(address);
    }
  }
  return kept;
}

// Fails with errno.
std::expected<Listener, int> listen_on(const Address& address, const Settings& settings) {
  const SocketAddress name = address.to_sockaddr();
  Fd fd(socket(name.storage.ss_family, kListenerType, 0));
  const auto turn_on = [&](int level, int option) {
    const int on = 1;
    return setsockopt(fd.get(), level, option, &on, sizeof on) == 0;
  };
  const bool bound =
      fd && turn_on(SOL_SOCKET, SO_REUSEADDR) &&
      (!settings.so_reuseport || turn_on(SOL_SOCKET, SO_REUSEPORT)) &&
      (address.family() != Address::Family::Ipv6 || turn_on(IPPROTO_IPV6, IPV6_V6ONLY)) &&
      bind(fd.get(), name.get(), name.size) == 0;
  if (!bound) return std::unexpected(errno);
  Listener listener(std::move(fd));
  listener.tune(settings);
  if (listen(listener.fd(), settings.listen_backlog) != 0) return std::unexpected(errno);
  return listener;
}

Listeners open_tcp(const Settings& settings) {
  std::vector<Listener> listeners;
  for (const Address& address : listen_addresses(settings)) {
    std::expected<Listener, int> listener = listen_on(address, settings);
    if (listener) {
      listeners.push_back(std::move(*listener));
      continue;
    }
    const int error = listener.error();
    std::string problem =
        fmt::format("cannot listen on {}: {}", address.text(), std::strerror(error));
    if (error != EADDRNOTAVAIL && error != EAFNOSUPPORT) return std::unexpected(std::move(problem));
    log_warning("{}", problem);
  }
  return listeners;
}

// Unix

std::optional<gid_t> group_named(const std::string& name) {
  if (const auto number = text::whole_number<gid_t>(name)) return number;
  std::vector<char> strings(1024);
  group entry{};
  group* found = nullptr;
  while (getgrnam_r(name.c_str(), &entry, strings.data(), strings.size(), &found) == ERANGE) {
    strings.resize(2 * strings.size());
  }
  if (found == nullptr) return std::nullopt;
  return found->gr_gid;
}

// Removes the file only if it is a socket that nobody listens on.
void remove_stale_socket(const std::string& path, const SocketAddress& name) {
  struct stat file{};
  if (lstat(path.c_str(), &file) != 0 || !S_ISSOCK(file.st_mode)) return;
  const Fd probe(socket(AF_UNIX, kListenerType, 0));
  if (connect(probe.get(), name.get(), name.size) != 0 && errno == ECONNREFUSED) {
    unlink(path.c_str());
  }
}

std::expected<void, std::string> set_access(const std::string& path, const Settings& settings) {
  if (const std::string& name = settings.unix_socket_group; !name.empty()) {
    const std::optional<gid_t> gid = group_named(name);
    if (!gid) return std::unexpected(fmt::format("unix_socket_group {} does not exist", name));
    if (lchown(path.c_str(), static_cast<uid_t>(-1), *gid) != 0) {
      return std::unexpected(fmt::format("unix_socket_group {}: {}", name, std::strerror(errno)));
    }
  }
  if (chmod(path.c_str(), settings.unix_socket_mode) != 0) {
    return std::unexpected(fmt::format("unix_socket_mode: {}", std::strerror(errno)));
  }
  return {};
}

std::expected<Listener, std::string> open_unix(const Settings& settings) {
  const std::string path = unix_socket_path(settings.unix_socket_dir, settings.listen_port);
  const auto failure = [&](std::string_view why) {
    return std::unexpected(fmt::format("cannot listen on unix:{}: {}", path, why));
  };
  const std::optional<SocketAddress> name = unix_sockaddr(path);
  if (!name) return failure("the path is longer than 107 bytes");

  const bool has_file = !path.starts_with('@');
  if (has_file) remove_stale_socket(path, *name);
  Fd fd(socket(AF_UNIX, kListenerType, 0));
  if (!fd || bind(fd.get(), name->get(), name->size) != 0) {
    return failure(errno == EADDRINUSE ? "unix socket is in use" : std::strerror(errno));
  }
  Listener listener(std::move(fd));
  listener.own_file();
  // Before listening, so that nobody connects under looser permissions.
  if (has_file) {
    if (const auto set = set_access(path, settings); !set) return failure(set.error());
  }
  if (listen(listener.fd(), settings.listen_backlog) != 0) return failure(std::strerror(errno));
  return listener;
}

Listeners open_configured(const Settings& settings) {
  Listeners listeners = open_tcp(settings);
  if (!listeners) return listeners;
  if (listeners->empty() && !settings.listen_addr.empty()) {
    return std::unexpected("failed to listen on any address in listen_addr");
  }
  if (!settings.unix_socket_dir.empty()) {
    std::expected<Listener, std::string> listener = open_unix(settings);
    if (!listener) return std::unexpected(std::move(listener.error()));
    listeners->push_back(std::move(*listener));
  }
  if (listeners->empty()) {
    return std::unexpected("nowhere to listen on: set listen_addr or unix_socket_dir");
  }
  return listeners;
}

}  // namespace

Listeners open_listeners(const Settings& settings) {
  const int activated = activated_count();
  Listeners listeners =
      activated > 0 ? adopt_activated(activated, settings) : open_configured(settings);
  if (listeners) {
    for (const Listener& listener : *listeners) log_info("listening on {}", listener.name());
  }
  return listeners;
}

Listeners open_shared_listeners(const HostAndPort& where, Settings settings) {
  settings.listen_addr = {where.host};
  settings.listen_port = where.port;
  settings.so_reuseport = true;
  Listeners listeners = open_tcp(settings);
  if (listeners && listeners->empty()) return std::unexpected("cannot listen on " + where.host);
  return listeners;
}

}  // namespace cistern
