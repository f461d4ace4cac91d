#pragma once

#include "pooler/net/resolver.h"
#include "pooler/runtime/password_source.h"
#include "pooler/runtime/socket_errors.h"

namespace cistern {

// Opening, cancelling and closing server connections. These block, and run on helper threads: they
// are rare, may need DNS, a TLS handshake and PBKDF2, and read best as straight-line code.

// What all dials share. Each is thread-safe.
struct DialTools {
  Resolver& resolver;
  ScramKeyCache& keys;
  PasswordSource& passwords;
};

// Tries each of the host's addresses, and logs every failure.
DialResult dial(const DialPlan& plan, const DialTools& tools);

// Sends a CancelRequest, and waits for the other end to close, by when it has taken effect.
SocketResult<> send_cancel(const Endpoint& endpoint, std::string_view key,
                           const ActiveConfig& config, bool with_tls);

// Returns when the server has closed its end, or has had long enough to. That is a few seconds,
// unless its host says that it is still running a query.
void hang_up(Departure departure, const ActiveConfig& config, const DialTools& tools);

bool is_socket_directory(std::string_view host);

// Every cipher in this process is one.
inline std::unique_ptr<TlsSession> as_tls_session(std::unique_ptr<Cipher> cipher) {
  return std::unique_ptr<TlsSession>(static_cast<TlsSession*>(cipher.release()));
}

}  // namespace cistern
