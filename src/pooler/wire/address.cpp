#include "pooler/wire/address.h"

#include <arpa/inet.h>
#include <fmt/core.h>
#include <netdb.h>
#include <sys/un.h>

#include <cstddef>
#include <cstring>

#include "pooler/wire/writer.h"

namespace cistern {

static_assert(sizeof(Address) == 24);

Address Address::unix_socket(std::uint16_t port, pid_t peer) {
  Address address;
  address.port_ = port;
  address.scope_or_pid_ = peer;
  return address;
}

Address Address::from(const sockaddr* address) {
  Address result;
  if (address->sa_family == AF_INET) {
    sockaddr_in v4;
    std::memcpy(&v4, address, sizeof v4);
    result.family_ = Family::Ipv4;
    result.port_ = ntohs(v4.sin_port);
    std::memcpy(result.bytes_.data(), &v4.sin_addr, 4);
  } else if (address->sa_family == AF_INET6) {
    sockaddr_in6 v6;
    std::memcpy(&v6, address, sizeof v6);
    result.port_ = ntohs(v6.sin6_port);
    if (IN6_IS_ADDR_V4MAPPED(&v6.sin6_addr)) {
      result.family_ = Family::Ipv4;
      std::memcpy(result.bytes_.data(), v6.sin6_addr.s6_addr + 12, 4);
    } else {
      result.family_ = Family::Ipv6;
      result.scope_or_pid_ = v6.sin6_scope_id;
      std::memcpy(result.bytes_.data(), &v6.sin6_addr, 16);
    }
  }
  return result;
}

Address Address::from(const sockaddr_storage& address) {
  return from(reinterpret_cast<const sockaddr*>(&address));
}

Address Address::from(std::span<const std::uint8_t> bytes, std::uint16_t port) {
  sockaddr_in6 v6{.sin6_family = AF_INET6, .sin6_port = htons(port)};
  v6.sin6_addr.s6_addr[10] = v6.sin6_addr.s6_addr[11] = 0xff;  // what maps an IPv4 address
  std::memcpy(std::end(v6.sin6_addr.s6_addr) - bytes.size(), bytes.data(), bytes.size());
  return from(reinterpret_cast<const sockaddr*>(&v6));
}

std::optional<Address> Address::parse(std::string_view host, std::uint16_t port) {
  if (host.contains('\0')) return std::nullopt;
  const addrinfo hints{.ai_flags = AI_NUMERICHOST, .ai_socktype = SOCK_STREAM};
  addrinfo* found = nullptr;
  if (getaddrinfo(std::string(host).c_str(), nullptr, &hints, &found) != 0) return std::nullopt;
  const Address address = from(found->ai_addr).with_port(port);
  freeaddrinfo(found);
  return address;
}

Address Address::with_port(std::uint16_t port) const {
  Address address = *this;
  address.port_ = port;
  return address;
}

std::span<const std::uint8_t> Address::bytes() const {
  if (is_unix()) return {};
  return std::span(bytes_).first(family_ == Family::Ipv4 ? 4 : 16);
}

std::string Address::host() const {
  if (is_unix()) return "unix";
  // inet_ntop() calls sprintf, which is slow for something done at each connection.
  if (family_ == Family::Ipv4) {
    return fmt::format("{}.{}.{}.{}", bytes_[0], bytes_[1], bytes_[2], bytes_[3]);
  }
  std::array<char, INET6_ADDRSTRLEN> text{};
  return inet_ntop(AF_INET6, bytes_.data(), text.data(), text.size());
}

std::string Address::text() const {
  if (family_ == Family::Ipv6) return fmt::format("[{}]:{}", host(), port_);
  if (is_unix() && scope_or_pid_ != 0) return fmt::format("unix({}):{}", scope_or_pid_, port_);
  return fmt::format("{}:{}", host(), port_);
}

SocketAddress Address::to_sockaddr() const {
  SocketAddress result;
  if (family_ == Family::Ipv4) {
    sockaddr_in v4{.sin_family = AF_INET, .sin_port = htons(port_)};
    std::memcpy(&v4.sin_addr, bytes_.data(), 4);
    std::memcpy(&result.storage, &v4, sizeof v4);
    result.size = sizeof v4;
  } else if (family_ == Family::Ipv6) {
    sockaddr_in6 v6{
        .sin6_family = AF_INET6, .sin6_port = htons(port_), .sin6_scope_id = scope_or_pid_};
    std::memcpy(&v6.sin6_addr, bytes_.data(), 16);
    std::memcpy(&result.storage, &v6, sizeof v6);
    result.size = sizeof v6;
  }
  return result;
}

std::string Address::pack() const {
  Buffer packed;
  Writer(packed, '\0')
      .u16(port_)
      .u32(scope_or_pid_)
      .bytes({reinterpret_cast<const char*>(bytes_.data()), bytes().size()});
  return std::string(packed.view().substr(4));
}

std::optional<Address> Address::unpack(std::string_view packed) {
  Reader reader(packed);
  Address address;
  address.port_ = reader.u16();
  address.scope_or_pid_ = reader.u32();
  const std::size_t size = reader.rest().size();
  if (!reader.ok() || (size != 0 && size != 4 && size != 16)) return std::nullopt;
  address.family_ = size == 0 ? Family::Unix : size == 4 ? Family::Ipv4 : Family::Ipv6;
  std::ranges::copy(reader.rest(), address.bytes_.begin());
  return address;
}

std::string unix_socket_path(std::string_view directory, std::uint16_t port) {
  return fmt::format("{}/.s.PGSQL.{}", directory, port);
}

std::optional<SocketAddress> unix_sockaddr(std::string_view path) {
  sockaddr_un local{.sun_family = AF_UNIX};
  if (path.size() >= sizeof local.sun_path) return std::nullopt;
  path.copy(local.sun_path, path.size());
  if (path.starts_with('@')) local.sun_path[0] = '\0';
  SocketAddress result;
  std::memcpy(&result.storage, &local, sizeof local);
  // An abstract name has no terminator: every byte within the size counts.
  result.size = offsetof(sockaddr_un, sun_path) + path.size();
  return result;
}

}  // namespace cistern
