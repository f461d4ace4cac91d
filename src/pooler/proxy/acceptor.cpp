#include "pooler/proxy/acceptor.h"

#include <fcntl.h>
#include <poll.h>
#include <sys/resource.h>

#include <system_error>

#include "pooler/log/log.h"
#include "pooler/proxy/proxy.h"
#include "pooler/wire/writer.h"

namespace cistern {
namespace {

Fd open_spare() { return Fd(open("/dev/null", O_RDONLY | O_CLOEXEC)); }

// Much cheaper than an accept that fails, which builds a socket first.
bool has_caller(const Listener& listener) {
  pollfd entry{.fd = listener.fd(), .events = POLLIN};
  return poll(&entry, 1, 0) > 0;
}

constexpr std::string_view kNoDescriptors = "out of file descriptors";
constexpr std::string_view kTooManyLogins = "too many logins in progress";

void refuse_socket(Fd socket, std::string_view why) {
  Buffer message;
  write_error(message, "FATAL", "53300", fmt::format("no more connections allowed ({})", why));
  // Closing with the startup packet unread would reset the connection.
  std::array<char, 1024> unread{};
  recv(socket.get(), unread.data(), unread.size(), 0);
  send(socket.get(), message.data(), message.size(), MSG_NOSIGNAL);
}

}  // namespace

Acceptor::Acceptor(Worker& home, std::vector<Listener> listeners)
    : home_(home), listeners_(std::move(listeners)), spare_(open_spare()) {
  for (const Listener& listener : listeners_) watch(listener);
}

Acceptor::~Acceptor() { close_all(); }

void Acceptor::tune(const Settings& settings) {
  for (const Listener& listener : listeners_) listener.tune(settings);
}

void Acceptor::close_tcp() {
  std::erase_if(listeners_, [this](const Listener& listener) {
    if (!listener.is_unix()) home_.loop().unwatch(listener.fd());
    return !listener.is_unix();
  });
}

void Acceptor::close_all() {
  set_accepting(false);
  listeners_.clear();
}

void Acceptor::watch(const Listener& listener) {
  home_.loop().watch(listener.fd(), [this, fd = listener.fd()] {
    accept_all(*std::ranges::find(listeners_, fd, &Listener::fd));
  });
}

void Acceptor::accept_all(const Listener& listener) {
  constexpr int kMostAtOnce = 64;
  for (int count = 0; count < kMostAtOnce && (count == 0 || has_caller(listener)); ++count) {
    SocketAddress address;
    Fd socket(accept4(listener.fd(), address.get(), &address.size, SOCK_NONBLOCK | SOCK_CLOEXEC));
    if (!socket) {
      if (errno == EAGAIN) break;
      if (errno == ECONNABORTED || errno == EINTR || turn_away(listener)) continue;
      return home_.set_alarm(*this, home_.now() + std::chrono::milliseconds(100));
    }
    if (!listener.is_unix() && leaves_too_few(socket)) {
      warn(std::generic_category().message(EMFILE));
      refuse_socket(std::move(socket), kNoDescriptors);
      continue;
    }
    if (too_many_logins(listener)) {
      warn(kTooManyLogins);
      refuse_socket(std::move(socket), kTooManyLogins);
      continue;
    }
    const Address peer = listener.is_unix() ? listener.address() : Address::from(address.storage);
    Worker& worker = home_.proxy().least_loaded_worker();
    worker.expect_client();
    if (&worker == &home_) {
      worker.adopt(std::move(socket), peer);
    } else {
      worker.post([&worker, socket = std::move(socket), peer]() mutable {
        worker.adopt(std::move(socket), peer);
      });
    }
  }
  watch(listener);
}

// The clients that we have need servers, cancels and reloads, so they may not take every
// descriptor.
bool Acceptor::leaves_too_few(const Fd& socket) const {
  constexpr int kFew = 16;
  if (socket.get() < kFew) return false;
  rlimit limit{};
  getrlimit(RLIMIT_NOFILE, &limit);
  const auto most = static_cast<std::int64_t>(std::min<rlim_t>(limit.rlim_cur, INT32_MAX));
  const Proxy& proxy = home_.proxy();
  const auto for_servers =
      std::min<std::int64_t>(most / 4, 2LL * home_.settings().default_pool_size);
  const std::int64_t used = kFew + for_servers + 2LL * proxy.worker_count() + proxy.connections();
  return used >= most || socket.get() >= most - kFew / 2;
}

// Counts the connections that max_client_conn does not. The Unix socket has a few more places, so
// that a flood over TCP leaves the console in reach.
bool Acceptor::too_many_logins(const Listener& listener) const {
  constexpr int kLocalPlaces = 100;
  const int unseated = home_.proxy().connections() - home_.proxy().all_clients()->clients;
  return unseated >= login_limit(home_.settings()) + (listener.is_unix() ? kLocalPlaces : 0);
}

void Acceptor::warn(std::string_view why) {
  if (home_.now() - warned_at_ < std::chrono::seconds(1)) return;
  warned_at_ = home_.now();
  log_error("cannot accept clients: {}", why);
}

// Returns whether a client was refused, so that the next may be tried at once.
bool Acceptor::turn_away(const Listener& listener) {
  const int error = errno;
  warn(std::generic_category().message(error));
  if (error != EMFILE && error != ENFILE) return false;
  spare_.reset();
  Fd socket(accept4(listener.fd(), nullptr, nullptr, SOCK_NONBLOCK | SOCK_CLOEXEC));
  const bool refused = static_cast<bool>(socket);
  if (refused) refuse_socket(std::move(socket), kNoDescriptors);
  spare_ = open_spare();
  return refused;
}

void Acceptor::set_accepting(bool accepting) {
  home_.clear_alarm(*this);
  for (const Listener& listener : listeners_) {
    home_.loop().unwatch(listener.fd());
    if (accepting) watch(listener);
  }
}

}  // namespace cistern
