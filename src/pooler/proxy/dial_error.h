#pragma once

#include "pooler/cluster/host_state.h"
#include "pooler/net/blocking_socket.h"
#include "pooler/session/session.h"

namespace cistern {

// Why a server could not be reached, logged in to or asked.
struct DialError {
  Refusal refusal;  // for clients
  Fault fault = Fault::Other;
  std::string detail;  // for operators
  bool timed_out = false;

  std::string text() const { return refusal.message + (detail.empty() ? "" : ": " + detail); }
};

DialError dial_error(Fault fault, std::string message, std::string detail = {});
DialError socket_failure(const SocketError& error);
DialError server_error(std::string_view body);  // of an ErrorResponse

// The first ErrorResponse among whole replies.
std::optional<Refusal> first_error(std::string_view replies);

}  // namespace cistern
