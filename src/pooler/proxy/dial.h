#pragma once

#include "pooler/net/blocking_socket.h"
#include "pooler/net/resolver.h"
#include "pooler/proxy/route.h"

// Opening, cancelling and closing server connections. These block, and run on helper threads: they
// are rare, may need DNS, a TLS handshake and PBKDF2, and read best as straight-line code.

namespace cistern {

// Where a server is.
struct Endpoint {
  std::string host;  // as configured: a name, an address or a socket directory
  Address address;
};

// A connection that is logged in and ready for queries.
struct OpenedServer {
  Fd fd;
  std::unique_ptr<TlsSession> tls;
  Endpoint endpoint;
  std::string cancel_key;  // the body of BackendKeyData
  std::shared_ptr<const Defaults> defaults;
  std::size_t host_index = 0;
};

struct DialError {
  Refusal refusal;
  bool rejected = false;  // the server refused this login, and is not just out of reach
};

struct DialPlan {
  std::shared_ptr<const Runtime> runtime;
  DatabaseConfig database;
  std::string user;
  LearntCredentials learnt;
  std::size_t first_host = 0;
  Parameters replication;  // if any, the startup parameters of a replication connection
};

// Tries each host from `first_host` on, and each of its addresses, and logs every failure.
std::expected<OpenedServer, DialError> dial(const DialPlan& plan, Resolver& resolver,
                                            ScramKeyCache& key_cache);

// Sends a CancelRequest, and waits for the other end to close, by when it has taken effect.
SocketResult<> send_cancel(const Endpoint& endpoint, std::string_view key, const Runtime& runtime,
                           bool with_tls);

bool is_socket_directory(std::string_view host);

}  // namespace cistern
