#include "pooler/config/network.h"

#include <arpa/inet.h>
#include <fmt/core.h>

#include <algorithm>

namespace cistern {

values::Parsed<Network> Network::parse(std::string_view text) {
  Network network;
  network.text_ = text;
  const std::size_t slash = text.find('/');
  const std::string address(text.substr(0, slash));
  if (inet_pton(AF_INET, address.c_str(), network.bytes_.data()) == 1) {
    network.size_ = 4;
  } else if (inet_pton(AF_INET6, address.c_str(), network.bytes_.data()) == 1) {
    network.size_ = 16;
  } else {
    return std::unexpected(
        fmt::format("expected an IP address or a network such as 10.0.0.0/8, not \"{}\"", text));
  }
  network.prefix_ = static_cast<int>(network.size_) * 8;
  if (slash != std::string_view::npos) {
    const auto length = values::parse_integer(text.substr(slash + 1), 0, network.prefix_);
    if (!length) return std::unexpected(fmt::format("the length of {}: {}", text, length.error()));
    network.prefix_ = *length;
  }
  return network;
}

bool Network::contains(std::span<const std::uint8_t> address) const {
  if (address.size() != size_) return false;
  for (int bit = 0; bit < prefix_; bit += 8) {
    const int mask = 0xff00 >> std::min(prefix_ - bit, 8);
    if (((address[bit / 8] ^ bytes_[bit / 8]) & mask) != 0) return false;
  }
  return true;
}

values::Parsed<HostAndPort> HostAndPort::parse(std::string_view text) {
  const std::size_t colon = text.rfind(':');
  std::string_view host = text.substr(0, colon);
  const bool bracketed = host.starts_with('[') && host.ends_with(']');
  if (bracketed) host = host.substr(1, host.size() - 2);
  if (colon == std::string_view::npos ||
      host.find_first_of(bracketed ? "[] " : ":[] ") != host.npos) {
    return std::unexpected(
        fmt::format("expected host:port, such as 127.0.0.1:9127 or [::1]:9127, not \"{}\"", text));
  }
  const auto port = values::parse_integer(text.substr(colon + 1), 1, 65535);
  if (!port) return std::unexpected("the port: " + port.error());
  return HostAndPort{std::string(host.empty() ? "*" : host), static_cast<std::uint16_t>(*port)};
}

}  // namespace cistern
