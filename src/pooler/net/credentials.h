#pragma once

#include <sys/types.h>

#include <optional>
#include <string>

#include "pooler/environment/environment.h"

namespace cistern {

// Who is at the other end of a Unix socket. Nothing for any other descriptor.
std::optional<PeerCredentials> peer_credentials(int fd);

// May block on the system's user directory.
std::optional<std::string> os_user_name(uid_t uid);

}  // namespace cistern
