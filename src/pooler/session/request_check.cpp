#include "pooler/session/request_check.h"

#include <fmt/core.h>

#include "pooler/wire/writer.h"

namespace cistern {

std::optional<Refusal> check_request(const Message& message, const SessionRules& rules) {
  const auto refusal = [](std::string text) {
    return Refusal{std::string(sqlstate::kProtocolViolation), std::move(text)};
  };
  // PostgreSQL hangs up on a longer one. Its limit leaves out the type byte.
  constexpr std::size_t kMaxSmallMessage = 10000 + 1;
  std::size_t longest = rules.max_packet_size;
  switch (message.type) {
    case frontend::kQuery:
      if (!rules.simple_protocol) return refusal("PQexec disallowed");
      break;
    case frontend::kParse:
    case frontend::kBind:
    case frontend::kFunctionCall:
    case frontend::kCopyData:
    case frontend::kCopyFail: break;
    case frontend::kDescribe:
    case frontend::kClose:
    case frontend::kExecute: longest = kMaxSmallMessage; break;
    case frontend::kSync:
    case frontend::kFlush:
    case frontend::kCopyDone:
    case frontend::kTerminate: longest = kHeaderSize; break;
    default:
      return refusal(fmt::format("invalid frontend message type {}",
                                 static_cast<unsigned char>(message.type)));
  }
  if (!message.valid()) return refusal("invalid message length");
  if (message.size > rules.max_packet_size) {
    return refusal(fmt::format("message of {} bytes is larger than max_packet_size", message.size));
  }
  if (message.size > longest) {
    return refusal(fmt::format("invalid message length: {} bytes, where type {} has at most {}",
                               message.size, message.type, longest));
  }
  return std::nullopt;
}

}  // namespace cistern
