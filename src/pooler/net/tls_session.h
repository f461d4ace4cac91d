#pragma once

#include <cstdint>
#include <expected>
#include <memory>
#include <optional>
#include <string>
#include <string_view>

#include "pooler/io/cipher.h"
#include "pooler/net/tls_context.h"
#include "pooler/wire/buffer.h"

struct ssl_st;

namespace cistern {

// One TLS connection, with no socket of its own. It may move between threads, used by one at a
// time.
class TlsSession final : public Cipher {
 public:
  enum class Handshake { InProgress, Done };

  // With a client, given a context from for_clients().
  static std::unique_ptr<TlsSession> accept(const TlsContext& context);

  // With a server, given a context from for_servers(). `host` is the name or address as
  // configured: a name is sent as SNI, and verify-full checks either against the certificate.
  static std::unique_ptr<TlsSession> connect(const TlsContext& context, std::string_view host);

  TlsSession(const TlsSession&) = delete;
  TlsSession& operator=(const TlsSession&) = delete;
  ~TlsSession() override;

  // Takes all of `in`, and appends to `out` what to send, whatever the result: after an error that
  // is the alert. A session from connect() starts with an empty `in`. Bytes that follow the
  // handshake come out of the next decrypt(), so call that once after Done, even with no input.
  std::expected<Handshake, std::string> handshake(std::string_view in, Buffer& out);

  // All that follows needs the handshake to be done.
  Status decrypt(std::string_view sealed, Buffer& plain) override;
  Status encrypt(std::string_view plain, Buffer& sealed) override;

  std::string failure() const;  // why one of those gave Failed
  void close_notify(Buffer& sealed) override;

  std::string description() const;  // TLSv1.3/TLS_AES_256_GCM_SHA384/ECDH=prime256v1

  // Whether both ends agreed on "postgresql", which direct TLS demands. A client that offers only
  // other protocols fails the handshake.
  bool alpn_negotiated() const;

  // Only from a certificate that our authorities vouch for, with one such name and no NUL in it.
  std::optional<std::string> peer_common_name() const;

  // SCRAM's tls-server-end-point data: the hash of the certificate of whichever end accepted the
  // connection. Empty if its signature names no hash (Ed25519), so binding cannot be offered.
  std::string server_end_point() const;

 private:
  class Transport;

  explicit TlsSession(const TlsContext& context);
  void read_records(const Transport& transport, Buffer& plain);
  void fail();

  ssl_st* ssl_;
  Buffer unread_;            // what followed the handshake
  Buffer unsent_;            // records made while decrypting
  std::uint32_t error_ = 0;  // OpenSSL packs its codes into 32 bits
  Status status_ = Status::Open;
};

}  // namespace cistern
