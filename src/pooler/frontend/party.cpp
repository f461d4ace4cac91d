#include "pooler/frontend/party.h"

#include "pooler/session/intake.h"

namespace cistern {

bool Party::gathers_batch() const {
  const Duration patience = Attempt::patience_for(transport.in.view());
  status.gathering = elapsed(status.active_at, now()) < patience;
  return status.gathering;
}

// Requests behind a BEGIN that has failed would run outside its transaction, so they fail with it.
// If they have not all been read, the cancel has no effect.
void Party::cancel_buffered_request() const {
  const Refusal error{std::string(sqlstate::kQueryCanceled),
                      "canceling statement due to user request"};
  const SessionRules& rules = shard().rules;
  Buffer& in = transport.in;
  status.cancel_next = false;
  if (session.unread > 0 || !has_pipelined_begin(session, in.view()))
    return fail_first_request(session, in.view(), rules, error, transport.out());
  if (transport.has_unread_pipeline()) return;
  fail_requests(session, in, rules, transport.out(), [&](const Message& /*request*/) {
    fail_first_request(session, in.view(), rules, error, transport.out());
  });
}

}  // namespace cistern
