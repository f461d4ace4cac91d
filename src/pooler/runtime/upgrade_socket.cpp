#include "pooler/runtime/upgrade_socket.h"

#include <fmt/format.h>
#include <sys/stat.h>

#include <filesystem>
#include <system_error>

#include "pooler/net/credentials.h"
#include "pooler/wire/address.h"
#include "pooler/wire/hash.h"

namespace cistern {
namespace {

// Every release must arrive at the same name.
std::string upgrade_socket_name(const Settings& settings) {
  std::string place = settings.unix_socket_dir;
  if (place.empty()) {
    place = fmt::format("{}", fmt::join(settings.listen_addr, ","));
  } else if (!place.starts_with('@')) {
    std::error_code unreachable;
    const auto real = std::filesystem::canonical(place, unreachable);
    if (!unreachable) place = real;
  }
  return fmt::format("@cistern-upgrade-{}-{}-{:016x}", settings.listen_port, settings.peer_id,
                     stable_hash(place));
}

// Anyone can bind an abstract name, and whoever supplies the state says who is logged in. Root
// trusts the configuration's owner, who decides that anyway.
bool may_supply_state(uid_t uid, const Settings& settings) {
  struct stat file{};
  return uid == geteuid() || uid == 0 ||
         (geteuid() == 0 && stat(settings.conffile.c_str(), &file) == 0 && file.st_uid == uid);
}

}  // namespace

std::expected<Fd, std::string> listen_for_upgrades(const Settings& settings) {
  const std::string name = upgrade_socket_name(settings);
  const SocketAddress address = *unix_sockaddr(name);
  Fd listening(socket(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0));
  if (!listening || bind(listening.get(), address.get(), address.size) != 0 ||
      listen(listening.get(), SOMAXCONN) != 0) {
    return std::unexpected(
        fmt::format("cannot listen on {}: {}", name, std::generic_category().message(errno)));
  }
  return listening;
}

std::expected<Fd, std::string> connect_for_upgrade(const Settings& settings) {
  const std::string name = upgrade_socket_name(settings);
  const SocketAddress address = *unix_sockaddr(name);
  Fd connection(socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0));
  if (!connection || connect(connection.get(), address.get(), address.size) != 0) {
    if (errno == ECONNREFUSED) return Fd();
    return std::unexpected(
        fmt::format("cannot connect to {}: {}", name, std::generic_category().message(errno)));
  }
  const auto peer = peer_credentials(connection.get());
  if (!peer || !may_supply_state(peer->uid, settings)) {
    return std::unexpected("the running process is another user's; start this one as that user");
  }
  return connection;
}

}  // namespace cistern
