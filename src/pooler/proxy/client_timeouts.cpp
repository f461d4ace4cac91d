// Which of a client's timeouts comes next, and what happens then.

#include "pooler/proxy/client.h"
#include "pooler/wire/writer.h"

namespace cistern {
namespace {

// `notify_after` is when to tell the client that it is queued, or zero.
Deadline deadline_while_waiting(const PoolSettings& limits, Time since, Duration notify_after) {
  Deadline next;
  next.consider(since, limits.query_timeout, "query_timeout");
  next.consider(since, limits.query_wait_timeout, "query_wait_timeout");
  next.consider(since, notify_after, nullptr);
  return next;
}

// `active_at` is the time of the last request or reply.
Deadline deadline_while_linked(const PoolSettings& limits, Link& link, Time active_at) {
  // How long a client keeps its server after an INSERT, where code may read what that advanced.
  constexpr Duration kSequencePin = std::chrono::seconds(1);
  Deadline next;
  const ReplyRouter& replies = link.replies();
  next.consider(replies.transaction_start(), limits.transaction_timeout, "transaction timeout");
  if (link.running()) {
    // What the pooler itself sends after a client's last reply has no start of its own.
    const Time start = replies.query_start() != kNever ? replies.query_start() : active_at;
    next.consider(start, limits.query_timeout, "query timeout");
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

}  // namespace

Deadline Client::next_deadline() {
  const Settings& settings = worker_.settings();
  Deadline next;
  if (awaits_server()) {
    const Duration notify = told_of_wait_ || login_ ? Duration::zero() : settings.query_wait_notify;
    next = deadline_while_waiting(timeouts(), since, notify);
  } else if (state_ == State::Linked) {
    next = deadline_while_linked(timeouts(), server_->link(), active_at_);
  } else if (state_ == State::Shared || state_ == State::Subscribing) {
    next.consider(since, timeouts().transaction_timeout, "transaction timeout");
    next.consider(since, timeouts().query_timeout, "query timeout");
  } else if (state_ == State::Idle && !is_console()) {
    next.consider(active_at_, timeouts().client_idle_timeout, "client_idle_timeout");
  }
  if (login_) next.consider(connected_at_, settings.client_login_timeout, "client_login_timeout");
  return next;
}

void Client::on_alarm() {
  if (is_closed()) return abandon();
  const Deadline deadline = next_deadline();
  if (deadline.when > worker_.now()) return worker_.set_alarm(*this, deadline.when);
  if (deadline.error != nullptr) return refuse(deadline.error);
  if (state_ == State::Waiting) {
    told_of_wait_ = true;
    write_notice(out(), "No server connection available in postgres backend, client being queued");
  } else {
    server_->link().state().end_sequence_pin();
  }
  advance();
}

}  // namespace cistern
