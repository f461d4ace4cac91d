#pragma once

#include <expected>
#include <optional>
#include <string>
#include <string_view>

#include "pooler/wire/buffer.h"

namespace cistern {

// Stands between a socket's bytes and the protocol's.
class Cipher {
 public:
  enum class Status { Open, Closed, Failed };

  virtual ~Cipher() = default;

  // Takes all of `sealed`, and appends what it can already read to `plain`.
  virtual Status decrypt(std::string_view sealed, Buffer& plain) = 0;
  // Appends all of `plain` to `sealed`, after any records that the cipher itself has to send.
  virtual Status encrypt(std::string_view plain, Buffer& sealed) = 0;
  // Appends what tells the peer that nothing more will come, and that nothing was cut off.
  virtual void close_notify(Buffer& sealed) = 0;
};

// One TLS connection, with no socket of its own. It may move between threads, used by one at a
// time.
class Tls : public Cipher {
 public:
  enum class Handshake { InProgress, Done };

  // Takes all of `in`, and appends to `out` what to send, whatever the result: after an error that
  // is the alert. The side that connects starts with an empty `in`. Bytes that follow the handshake
  // come out of the next decrypt(), so call that once after Done, even with no input.
  virtual std::expected<Handshake, std::string> handshake(std::string_view in, Buffer& out) = 0;

  // All else needs the handshake to be done.

  virtual std::string description() const = 0;  // TLSv1.3/TLS_AES_256_GCM_SHA384/ECDH=prime256v1
  // Whether both ends agreed on "postgresql", which direct TLS demands. A client that offers only
  // other protocols fails the handshake.
  virtual bool alpn_negotiated() const = 0;
  // Only from a certificate that our authorities vouch for, with one such name and no NUL in it.
  virtual std::optional<std::string> peer_common_name() const = 0;
  // SCRAM's tls-server-end-point data: the hash of the certificate of whichever end accepted the
  // connection. Empty if its signature names no hash (Ed25519), so binding cannot be offered.
  virtual std::string server_end_point() const = 0;
};

}  // namespace cistern
