#pragma once

#include "pooler/environment/environment.h"

namespace cistern {

// What a client's socket cannot tell where an earlier process keeps up its TLS.
struct RelayedTls {
  std::string description;
  Address local;
};

// A client's socket, with the bytes that have yet to be acted on.
class Transport : public Stream {
 public:
  Transport(Fd socket, const Address& from) : Stream(std::move(socket), Pace::Chatty), peer(from) {}

  // Does whatever the client's state and its buffered bytes now allow.
  virtual void advance() = 0;
  const Tls* tls() const { return static_cast<const Tls*>(cipher()); }
  // Whether the client may have sent requests after the first that have not been read.
  bool has_unread_pipeline() const;

  Buffer in;
  Address peer;  // a load balancer's header may correct it
};

// C-0x1f: database/user@address. The number is the client's id.
std::string client_label(std::uint64_t id, std::string_view database, std::string_view user,
                         const Address& peer);

}  // namespace cistern
