// A client's side of LISTEN: its subscription, and notifications held until it is between
// transactions.

#include "pooler/proxy/channel_listener.h"
#include "pooler/proxy/client.h"
#include "pooler/session/notifications.h"
#include "pooler/wire/writer.h"

namespace cistern {

void Client::subscribe() {
  state_ = State::Subscribing;
  extras().subscribed = !session_.channels.empty();
  ChannelListener::settle(worker_.proxy(), route_,
                          {id(), &worker_, weak_from_this(), session_.channels});
}

void Client::on_channels_settled() {
  if (state_ != State::Subscribing) return;
  state_ = server_ != nullptr ? State::Linked : State::Idle;
  flush_notifications();
  write_ready(out(), 'I');
  advance();
}

void Client::on_notification(std::string_view message) {
  if (is_closed()) return;
  Buffer& kept = extras().notifications;
  if (kept.size() + backlog() > lane().rules.max_session_state + 2 * kHighWater) {
    return refuse({std::string(sqlstate::kProgramLimitExceeded),
                   "unread notifications exceed max_session_state"});
  }
  kept.append(message);
  if (state_ == State::Idle || (state_ == State::Linked && server_->link().at_rest())) {
    flush_notifications();
    flush();
  }
}

void Client::flush_notifications() {
  if (!extras_) return;
  deliver_notifications(extras_->notifications.view(), session_, out());
  extras_->notifications.clear();
}

}  // namespace cistern
