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

// TLS by OpenSSL.
class TlsSession final : public Tls {
 public:
  // With a client, given a context from for_clients().
  static std::unique_ptr<TlsSession> accept(const TlsContext& context);

  // With a server, given a context from for_servers(). `host` is the name or address as
  // configured: a name is sent as SNI, and verify-full checks either against the certificate.
  static std::unique_ptr<TlsSession> connect(const TlsContext& context, std::string_view host);

  TlsSession(const TlsSession&) = delete;
  TlsSession& operator=(const TlsSession&) = delete;
  ~TlsSession() override;

  std::expected<Handshake, std::string> handshake(std::string_view in, Buffer& out) override;
  Status decrypt(std::string_view sealed, Buffer& plain) override;
  Status encrypt(std::string_view plain, Buffer& sealed) override;
  std::string failure() const;  // why one of those two gave Failed
  void close_notify(Buffer& sealed) override;

  std::string description() const override;
  bool alpn_negotiated() const override;
  std::optional<std::string> peer_common_name() const override;
  std::string server_end_point() const override;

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
