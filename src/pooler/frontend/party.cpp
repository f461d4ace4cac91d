#include "pooler/frontend/party.h"

#include "pooler/session/intake.h"

namespace cistern {

bool Party::gathers_batch() const {
  const Duration patience = Attempt::patience_for(transport.in.view());
  status.gathering = elapsed(status.active_at, now()) < patience;
  return status.gathering;
}

void Party::cancel_buffered_request() const {
  status.cancel_next = false;
  fail_first_request(
      session, transport.in.view(), shard().rules,
      {std::string(sqlstate::kQueryCanceled), "canceling statement due to user request"},
      transport.out());
}

}  // namespace cistern
