#pragma once

#include <cstdint>
#include <expected>
#include <memory>
#include <string>
#include <string_view>

#include "common/posix/fd.h"
#include "pooler/config/settings.h"
#include "pooler/net/tls_session.h"
#include "pooler/wire/address.h"
#include "pooler/wire/buffer.h"
#include "pooler/wire/time.h"

namespace cistern {

struct SocketError {
  enum class Kind : std::uint8_t {
    Closed,   // by the other end, cleanly or by a reset
    Timeout,  // the deadline passed
    Tls,
    Failed,
  };

  Kind kind = Kind::Failed;
  std::string message;  // "Connection refused", "certificate verify failed: ..."
};

template <typename T = void>
using SocketResult = std::expected<T, SocketError>;

// A connection for straight-line code on helper threads. Each call waits until it is done or the
// deadline passes. The descriptor is non-blocking throughout, so an event loop can take it over.
class BlockingSocket {
 public:
  enum class TlsAnswer { Accepted, Refused };

  // Over TCP, tuned by tune_socket().
  static SocketResult<BlockingSocket> connect(const Address& address, const Settings& settings,
                                              Time deadline);

  // To PostgreSQL's Unix socket in `directory`, which may be an @abstract name.
  static SocketResult<BlockingSocket> connect(std::string_view directory, std::uint16_t port,
                                              const Settings& settings, Time deadline);

  // `tls` is null, or past its handshake.
  BlockingSocket(Fd fd, std::unique_ptr<TlsSession> tls, Time deadline);

  void set_deadline(Time deadline) { deadline_ = deadline; }

  SocketResult<> send(std::string_view bytes);

  // Appends at least one byte.
  SocketResult<> receive(Buffer& into);

  // Sends SSLRequest and, if the server agrees, shakes hands. After a refusal the connection can go
  // on in the clear: the caller checks context.required(). After an error it cannot.
  SocketResult<TlsAnswer> request_tls(const TlsContext& context, std::string_view host);

  // Discards what arrives until the other end closes, which is success.
  SocketResult<> wait_for_close();

  int fd() const { return fd_.get(); }
  TlsSession* tls() const { return tls_.get(); }  // null in the clear

  // receive() holds no bytes back, so whoever takes these after it starts by reading the socket.
  Fd release_fd() { return std::move(fd_); }
  std::unique_ptr<TlsSession> release_tls() { return std::move(tls_); }

 private:
  SocketResult<> wait(short events) const;
  SocketResult<> send_raw(std::string_view bytes);
  SocketResult<> receive_raw(Buffer& into, std::size_t limit);
  SocketResult<> shake_hands(TlsSession& session);

  Fd fd_;
  std::unique_ptr<TlsSession> tls_;
  Time deadline_;
};

}  // namespace cistern
