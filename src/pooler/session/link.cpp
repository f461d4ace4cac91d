#include "pooler/session/link.h"

#include "pooler/wire/writer.h"

namespace cistern {
namespace {

// Whether the relay could send any of this request. Until then a server would be of no use, and
// would come straight back.
bool can_start(const Message& message, const SessionRules& rules) {
  constexpr std::size_t kMoreThanAnyNames = 65 << 10;
  const bool may_be_read =
      rules.mode != PoolMode::Session && message.size <= rules.max_session_state;
  return message.whole() || (!may_be_read && message.bytes.size() >= kMoreThanAnyNames);
}

}  // namespace

void Link::begin(ClientSession& client, Buffer& to_client, const SessionRules& rules,
                 Stats& stats) {
  talk_.client = &client;
  talk_.to_client = &to_client;
  talk_.rules = &rules;
  talk_.stats = &stats;
  talk_.mode = rules.mode;
  const bool shared = rules.mode != PoolMode::Session;
  talk_.tracks = shared && rules.tracking;
  talk_.translates = shared && (rules.tracking || rules.max_prepared_statements > 0);
  named_.begin_link();
  unnamed_.begin_link();
  state_.begin_link();
  router_.begin_link();
  relay_.begin_link();
}

bool Link::at_rest() const {
  return talk_.queue.idle() && relay_.streaming() == 0 && !router_.mid_message() &&
         !router_.needs_fence() && !router_.said_fatal() && !router_.prelude_cancelled();
}

Link::Standing Link::settle() {
  if (talk_.refusal || router_.prelude_cancelled()) return Standing::Broken;
  if (!talk_.queue.idle() || relay_.streaming() > 0) return Standing::Busy;
  if (router_.needs_fence()) router_.send_fence();
  if (!at_rest()) return Standing::Busy;
  if (state_.wants_probe()) {
    state_.send_probe();
    return Standing::Busy;
  }
  const bool kept = talk_.mode == PoolMode::Session || state_.pins().any() || state_.leaves_state();
  return kept ? Standing::Kept : Standing::Free;
}

Intake take_in(ClientSession& client, std::string_view bytes, const SessionRules& rules,
               Buffer& to_client) {
  Intake intake;
  while (true) {
    const std::size_t dropped = std::min(client.unread, bytes.size() - intake.used);
    client.unread -= dropped;
    intake.used += dropped;
    const auto message = peek_message(bytes.substr(intake.used));
    if (!message) return intake;
    intake.refusal = check_request(*message, rules);
    if (intake.refusal || message->type == frontend::kTerminate) {
      intake.need = Intake::Need::Close;
      return intake;
    }
    switch (message->type) {
      case frontend::kSync:
        client.awaits_sync = false;
        write_ready(to_client, 'I');
        break;
      case frontend::kFlush:
      case frontend::kCopyData:
      case frontend::kCopyDone:
      case frontend::kCopyFail: break;
      default:
        if (client.awaits_sync) break;
        if (can_start(*message, rules)) intake.need = Intake::Need::Server;
        return intake;
    }
    client.unread = message->size;
  }
}

void answer_cancelled(ClientSession& client, bool batch_open, Buffer& to_client) {
  write_error(to_client, "ERROR", sqlstate::kQueryCanceled,
              "canceling statement due to user request");
  client.awaits_sync = batch_open;
  if (!batch_open) write_ready(to_client, 'I');
}

}  // namespace cistern
