#include "pooler/frontend/client_state.h"

namespace cistern::client_state {

Deadline LoggingIn::deadline(const Clocks& clocks) const {
  Deadline next = Deadline::while_queued(clocks.limits, login->waiting_since().value_or(kNever));
  next.consider(clocks.connected_at, clocks.settings.client_login_timeout, "client_login_timeout");
  return next;
}

Deadline Idle::deadline(const Clocks& clocks) const {
  return {expiry(clocks.active_at, clocks.limits.client_idle_timeout), "client_idle_timeout"};
}

Deadline Subscribing::deadline(const Clocks& clocks) const {
  Deadline next = Deadline::while_running(clocks.limits, since);
  // The listener may be waiting for this very server.
  if (exchange) exchange->add_hold_to(next);
  return next;
}

Deadline Closed::deadline(const Clocks& /*clocks*/) const {
  return {since + std::chrono::seconds(5)};
}

}  // namespace cistern::client_state
