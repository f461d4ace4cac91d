#pragma once

#include "pooler/auth/secret.h"
#include "pooler/runtime/dial.h"
#include "pooler/wire/message.h"

namespace cistern {

struct LoginAttempt {
  const DialPlan& plan;
  const DialTools& tools;
  const Endpoint& endpoint;
  std::string_view label;  // starts its log lines
  // Set if the server refused an earlier answer of password_command, which is now forgotten.
  bool had_stale_password = false;
  // Set if the server refused a client's own password while the auth_file has another secret, which
  // a repeated attempt then uses.
  bool falls_back = false;
};

// Logs in over a connected socket, checks the server's role, and runs connect_query. Blocks.
DialResult log_in(BlockingSocket& socket, LoginAttempt& attempt);

// Waits for a whole message at the start of `in`, from where the caller consumes it.
std::expected<Message, DialError> receive_message(BlockingSocket& socket, Buffer& in);

}  // namespace cistern
