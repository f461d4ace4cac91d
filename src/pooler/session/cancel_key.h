#pragma once

#include <array>
#include <cstdint>
#include <functional>
#include <optional>
#include <span>
#include <string_view>

#include "pooler/wire/message.h"

namespace cistern {

// The body of BackendKeyData and of CancelRequest: a process id, then a secret.
//
// The first eight bytes are laid out as PgBouncer's, so that the two can be peers: bytes 1 and 2
// hold the peer id, and the low two bits of byte 7 how many more times it may be forwarded.
class CancelKey {
 public:
  CancelKey() = default;
  using Fill = std::function<void(std::span<char>)>;
  // `long_secret` needs protocol 3.2.
  static CancelKey generate(int peer_id, bool long_secret, const Fill& fill_random);
  // Nothing for a length that we never give out.
  static std::optional<CancelKey> parse(std::string_view bytes);

  std::string_view bytes() const { return {bytes_.data(), size_}; }
  std::uint32_t pid() const { return load_u32(bytes_.data()); }
  // For look-ups. The rest of a long secret is not in it: check with `matches`.
  std::uint64_t index() const;
  bool matches(const CancelKey& other) const;  // in constant time

  int peer_id() const;
  bool was_forwarded() const;
  // Returns false if the key has been forwarded too often.
  bool count_hop();

 private:
  std::array<char, 36> bytes_{};
  std::uint8_t size_ = 0;
};

}  // namespace cistern
