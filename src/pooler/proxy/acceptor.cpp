#include "pooler/proxy/acceptor.h"

#include <fcntl.h>
#include <poll.h>

#include <system_error>

#include "pooler/log/log.h"
#include "pooler/proxy/client.h"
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

constexpr std::string_view kTooManyLogins = "too many logins in progress";

void refuse_socket(Fd socket, std::string_view why) {
  const Refusal refusal = no_more_connections(why);
  Buffer message;
  write_error(message, "FATAL", refusal.code, refusal.message);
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
  const DescriptorReserve reserve(home_.settings());
  std::deque<Caller>& callers = listener.is_unix() ? unix_callers_ : tcp_callers_;
  for (int count = 0; count < kMostAtOnce && (count == 0 || has_caller(listener)); ++count) {
    if (!make_room(callers, reserve)) {
      return home_.set_alarm(*this, home_.now() + std::chrono::milliseconds(2));
    }
    SocketAddress address;
    Fd socket(accept4(listener.fd(), address.get(), &address.size, SOCK_NONBLOCK | SOCK_CLOEXEC));
    if (!socket) {
      if (errno == EAGAIN) break;
      if (errno == ECONNABORTED || errno == EINTR || turn_away(listener)) continue;
      return home_.set_alarm(*this, home_.now() + std::chrono::milliseconds(100));
    }
    if (too_many_logins(listener)) {
      warn(kTooManyLogins);
      refuse_socket(std::move(socket), kTooManyLogins);
      continue;
    }
    const Address peer = listener.is_unix() ? listener.address() : Address::from(address.storage);
    if (!reserve.allows_client(socket.get())) {
      warn(std::generic_category().message(EMFILE));
      home_.expect_client();
      callers.push_back({home_.adopt(std::move(socket), peer), home_.now()});
      continue;
    }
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

// Returns whether there is a place now. If not, new connections wait in the kernel's backlog, and a
// caller that has had time to speak gives way, so that silent ones cannot keep a cancel out.
bool Acceptor::make_room(std::deque<Caller>& callers, const DescriptorReserve& reserve) {
  constexpr auto kTimeToSpeak = std::chrono::milliseconds(250);
  std::erase_if(callers, [](const Caller& caller) {
    const auto client = caller.client.lock();
    return !client || client->route() != nullptr;
  });
  if (callers.size() < reserve.places_for_callers()) return true;
  if (const auto oldest = callers.front().client.lock();
      oldest && home_.now() >= callers.front().since + kTimeToSpeak) {
    oldest->refuse(no_more_connections(kNoDescriptors));
  }
  return false;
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
