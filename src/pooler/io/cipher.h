#pragma once

#include <string_view>

#include "pooler/wire/buffer.h"

namespace cistern {

// Stands between a socket's bytes and the protocol's. TLS is the one implementation.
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

}  // namespace cistern
