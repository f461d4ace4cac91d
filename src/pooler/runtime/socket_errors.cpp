#include "pooler/runtime/socket_errors.h"

#include "pooler/wire/writer.h"

namespace cistern {

DialError dial_error(Fault fault, std::string message, std::string detail) {
  return {
      {std::string(sqlstate::kConnectionFailure), std::move(message)}, fault, std::move(detail)};
}

DialError socket_failure(const SocketError& error) {
  if (error.kind == SocketError::Kind::Tls)
    return dial_error(Fault::Other, "TLS handshake error: " + error.message);
  const bool late = error.kind == SocketError::Kind::Timeout;
  DialError result =
      dial_error(Fault::Unreachable, late ? "connect timeout" : "server conn crashed?");
  result.timed_out = late;
  return result;
}

DialError server_error(std::string_view body) {
  const std::string_view code = error_field(body, 'C');
  // A server that is starting, stopping or full may well take the same login soon.
  const Fault fault = code.starts_with("57P")                     ? Fault::Restarting
                      : code.starts_with("57") || code == "53300" ? Fault::Other
                                                                  : Fault::Rejected;
  return {{std::string(code.size() == 5 ? code : sqlstate::kProtocolViolation),
           std::string(error_field(body, 'M'))},
          fault};
}

}  // namespace cistern
