#include "pooler/session/request_check.h"

#include <fmt/core.h>

#include "pooler/wire/writer.h"

namespace cistern {
namespace {

// Whether a Describe or Close may, by what has come of it, name a statement that the pooler keeps.
// One that is too long either way must get the same error, however little of it has come.
bool may_name_our_statement(const Message& message, const SessionRules& rules) {
  if (message.size > kMaxNames) return rules.translates();
  const std::string_view body = message.body();
  return rules.translates() && (body.empty() || body[0] == 'S') &&
         (body.size() < 2 || body[1] != '\0');
}

}  // namespace

std::optional<Refusal> check_request(const Message& message, const SessionRules& rules) {
  const auto refusal = [](std::string text) {
    return Refusal{std::string(sqlstate::kProtocolViolation), std::move(text)};
  };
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
      longest = may_name_our_statement(message, rules) ? kMaxNames : kMaxSmallMessage;
      break;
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

bool declares_users_type(std::string_view fields) {
  constexpr std::uint32_t kFirstUserOid = 16384;
  Reader reader(fields);
  reader.text();
  for (int left = reader.u16(); left > 0 && reader.ok(); --left) {
    if (reader.u32() >= kFirstUserOid) return true;
  }
  return false;
}

std::optional<std::string_view> next_bind_of(std::string_view statement, std::string_view bytes) {
  auto message = take_message(bytes);
  if (message && message->type == frontend::kDescribe) message = take_message(bytes);
  if (!message || message->type != frontend::kBind) return std::nullopt;
  Reader reader(message->body());
  reader.text();
  return reader.text() == statement && reader.ok() ? std::optional(reader.rest()) : std::nullopt;
}

}  // namespace cistern
