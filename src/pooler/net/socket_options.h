#pragma once

#include "pooler/config/settings.h"
#include "pooler/wire/address.h"

namespace cistern {

// Sets TCP_NODELAY, tcp_keepalive and its timings, tcp_user_timeout and tcp_socket_buffer. A Unix
// socket is left alone. A value that the kernel refuses is logged as a warning.
void tune_socket(int fd, bool is_unix, const Settings& settings);

// Gives unix:0 for a Unix socket, and on failure.
Address local_address(int fd);

}  // namespace cistern
