#include "pooler/net/credentials.h"

#include <pwd.h>
#include <sys/socket.h>
#include <unistd.h>

#include <cerrno>
#include <vector>

namespace cistern {

std::optional<PeerCredentials> peer_credentials(int fd) {
  ucred peer{};
  socklen_t size = sizeof peer;
  // On a TCP socket the call succeeds, with a uid of -1.
  if (getsockopt(fd, SOL_SOCKET, SO_PEERCRED, &peer, &size) != 0) return std::nullopt;
  if (peer.uid == static_cast<uid_t>(-1)) return std::nullopt;
  return PeerCredentials{peer.pid, peer.uid, peer.uid == getuid()};
}

std::optional<std::string> os_user_name(uid_t uid) {
  std::vector<char> strings(1024);
  passwd entry{};
  passwd* found = nullptr;
  while (getpwuid_r(uid, &entry, strings.data(), strings.size(), &found) == ERANGE) {
    strings.resize(2 * strings.size());
  }
  if (found == nullptr) return std::nullopt;
  return found->pw_name;
}

}  // namespace cistern
