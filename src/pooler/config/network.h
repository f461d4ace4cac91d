#pragma once

#include <array>
#include <cstdint>
#include <span>
#include <string>
#include <string_view>

#include "pooler/config/values.h"

namespace cistern {

// One IP address, or a CIDR range of them.
class Network {
 public:
  // 10.0.0.1, 10.0.0.0/8, ::1 or fd00::/8.
  static values::Parsed<Network> parse(std::string_view text);

  // `address` is in network order: 4 bytes or 16. Any other length is in no network.
  bool contains(std::span<const std::uint8_t> address) const;
  const std::string& text() const { return text_; }

  bool operator==(const Network&) const = default;

 private:
  std::string text_;
  std::array<std::uint8_t, 16> bytes_{};
  std::size_t size_ = 0;
  int prefix_ = 0;
};

// Where to listen.
struct HostAndPort {
  std::string host;  // without brackets; * is every address
  std::uint16_t port = 0;

  // localhost:9127, [::1]:9127, *:9127, or :9127, which also means every address.
  static values::Parsed<HostAndPort> parse(std::string_view text);
};

}  // namespace cistern
