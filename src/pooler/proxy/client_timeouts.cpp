#include "pooler/proxy/client_timeouts.h"

namespace cistern {

Deadline deadline_while_waiting(const PoolSettings& limits, Time since, Duration notify_after) {
  Deadline next;
  next.consider(since, limits.query_timeout, "query_timeout");
  next.consider(since, limits.query_wait_timeout, "query_wait_timeout");
  next.consider(since, notify_after, nullptr);
  return next;
}

Deadline deadline_while_linked(const PoolSettings& limits, Link& link, Time active_at) {
  // How long a client that has used currval or lastval keeps its server after an INSERT.
  constexpr Duration kSequencePin = std::chrono::milliseconds(250);
  Deadline next;
  const ReplyRouter& replies = link.replies();
  next.consider(replies.transaction_start(), limits.transaction_timeout, "transaction timeout");
  if (link.running()) {
    next.consider(replies.query_start(), limits.query_timeout, "query timeout");
  } else if (link.in_transaction()) {
    next.consider(active_at, limits.idle_transaction_timeout, "idle transaction timeout");
  } else {
    next.consider(active_at, limits.client_idle_timeout, "client_idle_timeout");
  }
  if (const Pins& pins = link.state().pins(); pins.has(Pin::Sequence)) {
    next.consider(pins.cause(Pin::Sequence).since, kSequencePin, nullptr);
  }
  return next;
}

}  // namespace cistern
