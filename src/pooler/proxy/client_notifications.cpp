// Where a client's conversation meets its Subscription.

#include "pooler/proxy/client.h"
#include "pooler/wire/writer.h"

namespace cistern {

Subscription& Client::subscription() {
  if (!extras().subscription) extras_->subscription = std::make_unique<Subscription>(*this);
  return *extras_->subscription;
}

bool Client::between_transactions() const {
  if (state_ != State::Linked) return state_ == State::Idle || state_ == State::Subscribing;
  return server_->link().at_rest() && !server_->link().replies().holds_ready();
}

void Client::subscribe() {
  state_ = State::Subscribing;
  since = worker_.now();
  subscription().settle();
}

void Client::on_channels_settled() {
  state_ = server_ != nullptr ? State::Linked : State::Idle;
  active_at_ = worker_.now();
  write_ready(out(), 'I');
  advance();
}

}  // namespace cistern
