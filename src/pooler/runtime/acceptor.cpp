#include "pooler/runtime/acceptor.h"

#include <fcntl.h>
#include <poll.h>

#include <system_error>

#include "pooler/log/log.h"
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

Acceptor::Acceptor(Workers& workers, Directory& directory, KernelLoop& first_worker)
    : workers_(workers),
      directory_(directory),
      home_(workers.all().front()),
      loop_(first_worker),
      spare_(open_spare()) {}

void Acceptor::start(std::vector<Listener> listeners) {
  for (const Listener& listener : listeners)
    described_->emplace_back(listener.fd(), listener.address());
  loop_.post([this, listeners = std::move(listeners)]() mutable {
    listeners_ = std::move(listeners);
    set_accepting(true);
  });
}

void Acceptor::tune() {
  loop_.post([this] {
    for (const Listener& listener : listeners_) listener.tune(home_.worker.settings());
  });
}

void Acceptor::close_tcp() {
  std::erase_if(*described_, [](const auto& each) { return !each.second.is_unix(); });
  loop_.post([this] {
    std::erase_if(listeners_, [this](const Listener& listener) {
      if (!listener.is_unix()) loop_.unwatch(listener.fd());
      return !listener.is_unix();
    });
  });
}

void Acceptor::close_all(bool handed_over, Task done) {
  described_->clear();
  loop_.post([this, handed_over, done = std::move(done)]() mutable {
    set_accepting(false);
    for (Listener& listener : listeners_) {
      if (handed_over) listener.disown_file();
    }
    listeners_.clear();
    done();
  });
}

void Acceptor::pause(Callback<std::vector<ListeningSocket>> done) {
  loop_.post([this, done = std::move(done)]() mutable {
    using enum ListeningSocket::Role;
    set_accepting(false);
    std::vector<ListeningSocket> copies;
    copies.reserve(listeners_.size());
    for (const Listener& listener : listeners_) {
      copies.push_back({Fd(fcntl(listener.fd(), F_DUPFD_CLOEXEC, 0)),
                        listener.owns_file() ? ClientsOwningFile : Clients});
    }
    done(std::move(copies));
  });
}

void Acceptor::resume() {
  loop_.post([this] { set_accepting(true); });
}

void Acceptor::watch(const Listener& listener) {
  loop_.watch(listener.fd(), [this, fd = listener.fd()] {
    accept_all(*std::ranges::find(listeners_, fd, &Listener::fd));
  });
}

void Acceptor::accept_all(const Listener& listener) {
  constexpr int kMostAtOnce = 64;
  const DescriptorReserve reserve(home_.worker.settings());
  std::deque<Caller>& callers = listener.is_unix() ? unix_callers_ : tcp_callers_;
  for (int count = 0; count < kMostAtOnce && (count == 0 || has_caller(listener)); ++count) {
    if (!make_room(callers, reserve)) {
      return set_alarm(loop_, loop_.now() + std::chrono::milliseconds(2));
    }
    SocketAddress address;
    Fd socket(accept4(listener.fd(), address.get(), &address.size, SOCK_NONBLOCK | SOCK_CLOEXEC));
    if (!socket) {
      if (errno == EAGAIN) break;
      if (errno == ECONNABORTED || errno == EINTR || turn_away(listener)) continue;
      return set_alarm(loop_, loop_.now() + std::chrono::milliseconds(100));
    }
    if (too_many_logins(listener)) {
      warn(kTooManyLogins);
      refuse_socket(std::move(socket), kTooManyLogins);
      continue;
    }
    const Address peer = listener.is_unix() ? listener.address() : Address::from(address.storage);
    if (!reserve.allows_client(socket.get())) {
      warn(std::generic_category().message(EMFILE));
      home_.clients.expect_client();
      callers.push_back({workers_.accept(home_, std::move(socket), peer), loop_.now()});
      continue;
    }
    workers_.accept(workers_.reserve(), std::move(socket), peer);
  }
  watch(listener);
}

// Returns whether there is a place now. If not, new connections wait in the kernel's backlog, and a
// caller that has had time to speak gives way, so that silent ones cannot keep a cancel out.
bool Acceptor::make_room(std::deque<Caller>& callers, const DescriptorReserve& reserve) {
  constexpr auto kTimeToSpeak = std::chrono::milliseconds(250);
  std::erase_if(callers, [this](const Caller& caller) {
    const Client* client = home_.clients.find(caller.client);
    return client == nullptr || client->membership().route();
  });
  if (callers.size() < reserve.places_for_callers()) return true;
  if (Client* oldest = home_.clients.find(callers.front().client);
      oldest != nullptr && loop_.now() >= callers.front().since + kTimeToSpeak) {
    oldest->refuse(no_more_connections(kNoDescriptors));
  }
  return false;
}

// Counts the connections that max_client_conn does not. The Unix socket has a few more places, so
// that a flood over TCP leaves the console in reach.
bool Acceptor::too_many_logins(const Listener& listener) const {
  constexpr int kLocalPlaces = 100;
  const int logging_in = workers_.connections() - directory_.clients();
  return logging_in >=
         login_limit(home_.worker.settings()) + (listener.is_unix() ? kLocalPlaces : 0);
}

void Acceptor::warn(std::string_view why) {
  if (loop_.now() - warned_at_ < std::chrono::seconds(1)) return;
  warned_at_ = loop_.now();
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
  clear_alarm();
  for (const Listener& listener : listeners_) {
    loop_.unwatch(listener.fd());
    if (accepting) watch(listener);
  }
}

}  // namespace cistern
