#pragma once

#include "pooler/net/blocking_socket.h"
#include "pooler/net/resolver.h"
#include "pooler/proxy/dial_error.h"
#include "pooler/proxy/password_source.h"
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
  int max_connections = 0;  // if it was asked for
};

struct DialPlan {
  std::shared_ptr<const Runtime> runtime;
  DatabaseConfig database;
  std::string user;
  LearntCredentials learnt;
  std::string host;
  std::uint16_t port = 0;
  std::optional<Address> address;  // if set, the only one of the host's to try
  Duration timeout{};              // for each address
  Parameters replication;          // if any, the startup parameters of a replication connection
  std::uint64_t access_epoch = 0;  // see Directory
  bool ask_max_connections = false;
  bool host_check = false;  // it will serve no client
  bool quiet = false;       // one of many attempts, whose outcome the caller logs
};

// What all dials share. Each is thread-safe.
struct DialTools {
  Resolver& resolver;
  ScramKeyCache& keys;
  PasswordSource& passwords;
};

// Tries each of the host's addresses, and logs every failure.
std::expected<OpenedServer, DialError> dial(const DialPlan& plan, const DialTools& tools);

// Sends a CancelRequest, and waits for the other end to close, by when it has taken effect.
SocketResult<> send_cancel(const Endpoint& endpoint, std::string_view key, const Runtime& runtime,
                           bool with_tls);

bool is_socket_directory(std::string_view host);

}  // namespace cistern
