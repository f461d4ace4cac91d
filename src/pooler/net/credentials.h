#pragma once

#include <sys/types.h>

#include <optional>
#include <string>

namespace cistern {

struct PeerCredentials {
  pid_t pid = 0;
  uid_t uid = 0;
};

// Who is at the other end of a Unix socket. Nothing for any other descriptor.
std::optional<PeerCredentials> peer_credentials(int fd);

// May block on the system's user directory.
std::optional<std::string> os_user_name(uid_t uid);

}  // namespace cistern
