#pragma once

#include <expected>

#include "common/posix/fd.h"
#include "pooler/config/settings.h"

namespace cistern {

// The socket on which a process waits for its successor. It has an abstract name, made from where
// clients reach the pooler, and is handed over like the other listening sockets.
std::expected<Fd, std::string> listen_for_upgrades(const Settings& settings);

// Connects to that of the running process. Gives an empty Fd if there is none.
std::expected<Fd, std::string> connect_for_upgrade(const Settings& settings);

}  // namespace cistern
