#include "pooler/net/blocking_socket.h"

#include <poll.h>

#include <algorithm>
#include <cerrno>
#include <cstring>
#include <thread>

#include "pooler/net/socket_options.h"

namespace cistern {
namespace {

constexpr int kConnectionType = SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC;
constexpr std::size_t kReceiveSize = 16 << 10;
constexpr std::string_view kSslRequestPacket{"\0\0\0\x08\x04\xd2\x16\x2f", 8};

std::unexpected<SocketError> socket_failure(SocketError::Kind kind, std::string message) {
  return std::unexpected(SocketError{kind, std::move(message)});
}

std::unexpected<SocketError> errno_failure(int error) {
  const bool closed = error == ECONNRESET || error == EPIPE;
  return socket_failure(closed ? SocketError::Kind::Closed : SocketError::Kind::Failed,
                        std::strerror(error));
}

std::unexpected<SocketError> timed_out() {
  return socket_failure(SocketError::Kind::Timeout, "timed out");
}

std::unexpected<SocketError> closed_by_peer() {
  return socket_failure(SocketError::Kind::Closed, "connection closed by the other end");
}

}  // namespace

BlockingSocket::BlockingSocket(Fd fd, std::unique_ptr<TlsSession> tls, Time deadline)
    : fd_(std::move(fd)), tls_(std::move(tls)), deadline_(deadline) {}

SocketResult<BlockingSocket> BlockingSocket::connect(const Address& address,
                                                     const Settings& settings, Time deadline) {
  const SocketAddress name = address.to_sockaddr();
  Fd fd(socket(name.storage.ss_family, kConnectionType, 0));
  if (!fd) return errno_failure(errno);
  tune_socket(fd.get(), false, settings);
  if (::connect(fd.get(), name.get(), name.size) != 0 && errno != EINPROGRESS) {
    return errno_failure(errno);
  }

  BlockingSocket connection(std::move(fd), nullptr, deadline);
  if (SocketResult<> ready = connection.wait(POLLOUT); !ready) {
    return std::unexpected(ready.error());
  }
  int error = 0;
  socklen_t size = sizeof error;
  if (getsockopt(connection.fd(), SOL_SOCKET, SO_ERROR, &error, &size) != 0) error = errno;
  if (error != 0) return errno_failure(error);
  return connection;
}

SocketResult<BlockingSocket> BlockingSocket::connect(std::string_view directory, std::uint16_t port,
                                                     const Settings& settings, Time deadline) {
  const std::optional<SocketAddress> name = unix_sockaddr(unix_socket_path(directory, port));
  if (!name) return errno_failure(ENAMETOOLONG);
  Fd fd(socket(AF_UNIX, kConnectionType, 0));
  if (!fd) return errno_failure(errno);
  tune_socket(fd.get(), true, settings);
  // A full backlog refuses at once, and poll() cannot tell when it has room.
  while (::connect(fd.get(), name->get(), name->size) != 0) {
    if (errno != EAGAIN) return errno_failure(errno);
    if (Clock::now() >= deadline) return timed_out();
    std::this_thread::sleep_for(std::chrono::milliseconds(5));
  }
  return BlockingSocket(std::move(fd), nullptr, deadline);
}

SocketResult<> BlockingSocket::send(std::string_view bytes) {
  if (!tls_) return send_raw(bytes);
  Buffer sealed;
  if (tls_->encrypt(bytes, sealed) != Cipher::Status::Open) {
    return socket_failure(SocketError::Kind::Tls, tls_->failure());
  }
  return send_raw(sealed.view());
}

SocketResult<> BlockingSocket::receive(Buffer& into) {
  if (!tls_) return receive_raw(into, kReceiveSize);
  const std::size_t before = into.size();
  Buffer sealed;
  while (true) {
    const Cipher::Status status = tls_->decrypt(sealed.view(), into);
    if (into.size() > before) return {};
    if (status == Cipher::Status::Closed) return closed_by_peer();
    if (status == Cipher::Status::Failed) {
      return socket_failure(SocketError::Kind::Tls, tls_->failure());
    }
    sealed.clear();
    if (SocketResult<> received = receive_raw(sealed, kReceiveSize); !received) return received;
  }
}

SocketResult<BlockingSocket::TlsAnswer> BlockingSocket::request_tls(const TlsContext& context,
                                                                    std::string_view host) {
  if (SocketResult<> sent = send_raw(kSslRequestPacket); !sent) {
    return std::unexpected(sent.error());
  }
  // One byte alone: any clear text after it then breaks the handshake, and is never believed.
  Buffer answer;
  if (SocketResult<> received = receive_raw(answer, 1); !received) {
    return std::unexpected(received.error());
  }
  if (answer.view() == "N") return TlsAnswer::Refused;
  if (answer.view() != "S") {
    // An error's text stays unread, since nothing yet shows who wrote it.
    return socket_failure(SocketError::Kind::Failed,
                          answer.view() == "E" ? "server answered SSLRequest with an error"
                                               : "bad answer to SSLRequest");
  }

  std::unique_ptr<TlsSession> session = TlsSession::connect(context, host);
  if (SocketResult<> done = shake_hands(*session); !done) return std::unexpected(done.error());
  tls_ = std::move(session);
  return TlsAnswer::Accepted;
}

SocketResult<> BlockingSocket::shake_hands(TlsSession& session) {
  Buffer in;
  while (true) {
    Buffer out;
    const auto step = session.handshake(in.view(), out);
    SocketResult<> sent = send_raw(out.view());
    if (!step) return socket_failure(SocketError::Kind::Tls, step.error());
    if (!sent || *step == TlsSession::Handshake::Done) return sent;
    in.clear();
    if (SocketResult<> received = receive_raw(in, kReceiveSize); !received) return received;
  }
}

SocketResult<> BlockingSocket::wait_for_close() {
  while (true) {
    Buffer discarded;
    SocketResult<> received = receive(discarded);
    if (received) continue;
    if (received.error().kind == SocketError::Kind::Closed) return {};
    return received;
  }
}

SocketResult<> BlockingSocket::wait(short events) const {
  using std::chrono::milliseconds;
  while (true) {
    const Time now = Clock::now();
    if (now >= deadline_) return timed_out();
    const auto left = std::min<Clock::duration>(deadline_ - now, std::chrono::hours(1));
    pollfd entry{.fd = fd(), .events = events};
    const int ready = poll(&entry, 1, std::chrono::ceil<milliseconds>(left).count());
    if (ready > 0) return {};
    if (ready < 0 && errno != EINTR) return errno_failure(errno);
  }
}

SocketResult<> BlockingSocket::send_raw(std::string_view bytes) {
  while (!bytes.empty()) {
    const ssize_t count = ::send(fd(), bytes.data(), bytes.size(), MSG_NOSIGNAL | MSG_DONTWAIT);
    if (count >= 0) {
      bytes.remove_prefix(count);
    } else if (errno != EAGAIN) {
      return errno_failure(errno);
    } else if (SocketResult<> ready = wait(POLLOUT); !ready) {
      return ready;
    }
  }
  return {};
}

SocketResult<> BlockingSocket::receive_raw(Buffer& into, std::size_t limit) {
  while (true) {
    if (SocketResult<> ready = wait(POLLIN); !ready) return ready;
    const ssize_t count = recv(fd(), into.reserve(limit), limit, MSG_DONTWAIT);
    const int error = errno;
    into.commit(std::max<ssize_t>(count, 0));
    if (count > 0) return {};
    if (count == 0) return closed_by_peer();
    if (error != EAGAIN) return errno_failure(error);
  }
}

}  // namespace cistern
