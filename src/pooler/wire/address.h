#pragma once

#include <sys/socket.h>
#include <sys/types.h>

#include <array>
#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <string_view>

namespace cistern {

// An address as the socket calls take it.
struct SocketAddress {
  sockaddr_storage storage{};
  socklen_t size = sizeof storage;

  sockaddr* get() { return reinterpret_cast<sockaddr*>(&storage); }
  const sockaddr* get() const { return reinterpret_cast<const sockaddr*>(&storage); }
};

// One end of a connection, in 24 bytes. A Unix socket has no path here: as in PgBouncer it is just
// "unix", with the port that names its file.
class Address {
 public:
  enum class Family : std::uint8_t { Unix, Ipv4, Ipv6 };

  Address() = default;  // unix:0
  static Address unix_socket(std::uint16_t port, pid_t peer = 0);

  // An IPv4-mapped address becomes IPv4, and any family but IPv4 and IPv6 becomes unix:0.
  static Address from(const sockaddr* address);
  static Address from(const sockaddr_storage& address);

  // From 4 or 16 bytes in network order, with the same rule.
  static Address from(std::span<const std::uint8_t> bytes, std::uint16_t port);

  // From a numeric host such as 10.0.0.1, ::1 or fe80::1%eth0. Looks nothing up.
  static std::optional<Address> parse(std::string_view host, std::uint16_t port);

  Family family() const { return family_; }
  bool is_unix() const { return family_ == Family::Unix; }
  std::uint16_t port() const { return port_; }
  Address with_port(std::uint16_t port) const;

  // In network order: 4 bytes, 16, or none for Unix.
  std::span<const std::uint8_t> bytes() const;

  std::string host() const;  // 127.0.0.1, ::1, unix
  std::string text() const;  // 127.0.0.1:5432, [::1]:5432, unix:6432, unix(pid):6432

  // For IPv4 and IPv6 only.
  SocketAddress to_sockaddr() const;

  // The whole of it as bytes, and back; nothing for bytes that `pack` cannot have given.
  std::string pack() const;
  static std::optional<Address> unpack(std::string_view packed);

  bool operator==(const Address&) const = default;

 private:
  std::array<std::uint8_t, 16> bytes_{};
  std::uint32_t scope_or_pid_ = 0;
  std::uint16_t port_ = 0;
  Family family_ = Family::Unix;
};

// DIRECTORY/.s.PGSQL.PORT
std::string unix_socket_path(std::string_view directory, std::uint16_t port);

// A leading @ makes an abstract name. Nothing if the path is too long.
std::optional<SocketAddress> unix_sockaddr(std::string_view path);

}  // namespace cistern
