#pragma once

#include "pooler/environment/server_connection.h"
#include "pooler/net/blocking_socket.h"

namespace cistern {

DialError dial_error(Fault fault, std::string message, std::string detail = {});
DialError socket_failure(const SocketError& error);
DialError server_error(std::string_view body);  // of an ErrorResponse

}  // namespace cistern
