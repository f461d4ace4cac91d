#include "pooler/net/listener.h"

#include <netinet/in.h>
#include <netinet/tcp.h>
#include <sys/stat.h>
#include <sys/un.h>

#include <charconv>
#include <cstddef>
#include <cstring>
#include <utility>

#include "pooler/net/socket_options.h"

namespace cistern {
namespace {

constexpr int kDeferAcceptSeconds = 45;

std::string path_of(const SocketAddress& name) {
  constexpr std::size_t kPathAt = offsetof(sockaddr_un, sun_path);
  if (name.storage.ss_family != AF_UNIX || name.size <= kPathAt) return {};
  std::string path(reinterpret_cast<const char*>(&name.storage) + kPathAt, name.size - kPathAt);
  if (path[0] == '\0') path[0] = '@';
  return path.substr(0, path.find('\0'));
}

std::uint16_t port_in(std::string_view path) {
  const std::string_view digits = path.substr(path.rfind('.') + 1);
  std::uint16_t port = 0;
  std::from_chars(digits.data(), digits.data() + digits.size(), port);
  return port;
}

std::optional<ino_t> inode_of(const std::string& path) {
  struct stat file{};
  if (path.starts_with('@') || lstat(path.c_str(), &file) != 0) return std::nullopt;
  return file.st_ino;
}

// A keepalive timing cannot be unset, so going back to the system's means setting that value.
void restore_keepalive_timings(int fd) {
  const Fd fresh(socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0));
  for (const int option : {TCP_KEEPCNT, TCP_KEEPIDLE, TCP_KEEPINTVL}) {
    int standard = 0;
    int current = 0;
    socklen_t size = sizeof(int);
    if (getsockopt(fresh.get(), IPPROTO_TCP, option, &standard, &size) == 0 &&
        getsockopt(fd, IPPROTO_TCP, option, &current, &size) == 0 && current != standard) {
      setsockopt(fd, IPPROTO_TCP, option, &standard, sizeof standard);
    }
  }
}

}  // namespace

Listener::Listener(Fd fd) : fd_(std::move(fd)) {
  SocketAddress name;
  if (getsockname(fd_.get(), name.get(), &name.size) != 0) return;
  path_ = path_of(name);
  address_ = path_.empty() ? Address::from(name.storage) : Address::unix_socket(port_in(path_));
}

Listener::Listener(Listener&& other) noexcept { *this = std::move(other); }

Listener& Listener::operator=(Listener&& other) noexcept {
  if (this == &other) return *this;
  remove_file();
  fd_ = std::move(other.fd_);
  address_ = other.address_;
  path_ = std::move(other.path_);
  owned_inode_ = std::exchange(other.owned_inode_, std::nullopt);
  return *this;
}

Listener::~Listener() { remove_file(); }

std::string Listener::name() const { return is_unix() ? "unix:" + path_ : address_.text(); }

void Listener::own_file() { owned_inode_ = inode_of(path_); }

// Our open socket keeps its inode from being reused, so an equal number is the same file.
void Listener::remove_file() {
  if (owned_inode_ && owned_inode_ == inode_of(path_)) unlink(path_.c_str());
}

void Listener::tune(const Settings& settings) const {
  if (is_unix()) return;
  restore_keepalive_timings(fd());
  tune_socket(fd(), false, settings);
  const int seconds = settings.tcp_defer_accept ? kDeferAcceptSeconds : 0;
  setsockopt(fd(), IPPROTO_TCP, TCP_DEFER_ACCEPT, &seconds, sizeof seconds);
}

}  // namespace cistern
