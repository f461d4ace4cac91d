#include "pooler/frontend/client_state.h"

namespace cistern {
namespace {

using namespace std::chrono_literals;

std::vector<std::unique_ptr<PendingRequest>>& spare_requests() {
  thread_local std::vector<std::unique_ptr<PendingRequest>> spares;
  return spares;
}

Deadline while_queued(const PoolSettings& limits, Time since) {
  Deadline next;
  next.consider(since, limits.query_timeout, "query_timeout");
  next.consider(since, limits.query_wait_timeout, "query_wait_timeout");
  return next;
}

Deadline while_running(const PoolSettings& limits, Time since) {
  Deadline next;
  next.consider(since, limits.transaction_timeout, "transaction timeout");
  next.consider(since, limits.query_timeout, "query timeout");
  return next;
}

}  // namespace

PendingRequest::Ptr PendingRequest::make(Time now) {
  auto& spares = spare_requests();
  if (spares.empty()) spares.push_back(std::make_unique<PendingRequest>());
  Ptr request(spares.back().release());
  spares.pop_back();
  request->since = now;
  request->shed_at = request->lost_at = kNever;
  request->trial = 0;
  request->visit.misses = 0;
  request->unsent = request->told_of_wait = false;
  return request;
}

void PendingRequest::Recycle::operator()(PendingRequest* request) const {
  constexpr std::size_t kMostSpares = 128;
  std::unique_ptr<PendingRequest> owned(request);
  request->attempt.clear();
  request->visit.end();
  if (spare_requests().size() < kMostSpares) spare_requests().push_back(std::move(owned));
}

namespace client_state {

Deadline LoggingIn::deadline(const Clocks& clocks) const {
  Deadline next = while_queued(clocks.limits, login->waiting_since().value_or(kNever));
  next.consider(clocks.connected_at, clocks.settings.client_login_timeout, "client_login_timeout");
  return next;
}

Deadline Idle::deadline(const Clocks& clocks) const {
  return {expiry(clocks.active_at, clocks.limits.client_idle_timeout), "client_idle_timeout"};
}

Deadline Waiting::deadline(const Clocks& clocks) const {
  Deadline next = while_queued(clocks.limits, request->since);
  if (!request->told_of_wait)
    next.consider(request->since, clocks.settings.query_wait_notify, nullptr);
  if (request->shed_at < next.when) next = {request->shed_at};
  if (request->visit.pass.standby && request->visit.deadline < next.when)
    next = {request->visit.deadline};
  return next;
}

Deadline CheckingAccess::deadline(const Clocks& clocks) const {
  return while_queued(clocks.limits, request->since);
}

Deadline Linked::deadline(const Clocks& clocks) const {
  // How long a client keeps its server after an INSERT, where code may read what that advanced.
  constexpr Duration kSequencePin = 1s;
  const PoolSettings& limits = clocks.limits;
  const Link& link = lease.link();
  Deadline next;
  next.consider(link.transaction_start(), limits.transaction_timeout, "transaction timeout");
  if (link.running()) {
    // What the pooler itself sends after a client's last reply has no start of its own.
    const Time start = link.query_start() != kNever ? link.query_start() : clocks.active_at;
    next.consider(start, limits.query_timeout, "query timeout");
  } else if (link.in_transaction()) {
    next.consider(clocks.active_at, limits.idle_transaction_timeout, "idle transaction timeout");
  } else {
    next.consider(clocks.active_at, limits.client_idle_timeout, "client_idle_timeout");
  }
  if (link.pins().has(Pin::Sequence))
    next.consider(link.pins().cause(Pin::Sequence).since, kSequencePin, nullptr);
  return next;
}

Deadline Sharing::deadline(const Clocks& clocks) const {
  return while_running(clocks.limits, request->since);
}

Deadline Subscribing::deadline(const Clocks& clocks) const {
  return while_running(clocks.limits, since);
}

Deadline Closed::deadline(const Clocks& /*clocks*/) const { return {since + 5s}; }

}  // namespace client_state

}  // namespace cistern
