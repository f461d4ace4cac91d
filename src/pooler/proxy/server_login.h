#pragma once

#include "pooler/proxy/dial.h"

namespace cistern {

// Logs in over a connected socket and runs connect_query. Blocks. `label` starts its log lines.
std::expected<OpenedServer, DialError> log_in(BlockingSocket& socket, const DialPlan& plan,
                                              ScramKeyCache& key_cache, std::string_view label);

DialError unreachable(std::string message);
DialError socket_failure(const SocketError& error, std::string_view label);

}  // namespace cistern
