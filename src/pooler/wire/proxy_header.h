#pragma once

#include <array>
#include <cstdint>
#include <expected>
#include <optional>
#include <string_view>

// HAProxy's PROXY protocol, versions 1 and 2, by which a load balancer says whose connection it is
// passing on.

namespace cistern {

struct ProxyHeader {
  struct Source {
    bool ipv6 = false;
    std::array<std::uint8_t, 16> address{};  // in network order; IPv4 takes the first four
    std::uint16_t port = 0;

    bool operator==(const Source&) const = default;
  };

  std::size_t size = 0;
  // Empty where the connection's own address stands: for the balancer's health checks, and for a
  // client that did not come by TCP.
  std::optional<Source> source;
};

// Whether `bytes` agree with the signature of either version, as far as they go.
bool may_be_proxy_header(std::string_view bytes);

// The header at the start of `bytes`, nothing until it is whole, or what is wrong with it. Version
// 2's extensions are skipped.
std::expected<std::optional<ProxyHeader>, std::string_view> parse_proxy_header(
    std::string_view bytes);

}  // namespace cistern
