#include "pooler/proxy/subscription.h"

#include "pooler/proxy/audience.h"
#include "pooler/proxy/channel_listener.h"
#include "pooler/proxy/client.h"
#include "pooler/wire/writer.h"

namespace cistern {
namespace {

// How much of its notifications a client has a copy of. The rest stay shared.
constexpr std::size_t kTurnBytes = 16 << 10;

// How long a slow listener may keep a server from its pool, or a cancel from taking effect.
constexpr Duration kListenerPatience = std::chrono::seconds(1);

}  // namespace

// The server

void Subscription::begin_link(Server& server) {
  if (!audience_ || lost_) return;
  if (server.heard.listener == audience_->listener())
    return open_own(server, server.heard.position);
  if (audience_->late()) return;
  ask();
  hold_server();
}

void Subscription::end_link() {
  if (own_.open()) own_.until = confirmed_at_;
  hold_until_ = kNever;
  asked_in_link_ = false;
}

void Subscription::open_own(const Server& server, std::uint64_t position) {
  own_ = {.backend = server.session.pid,
          .login_pid = Reader(client_.key().bytes()).u32(),
          .from = position,
          .until = OwnNotifications::kOpen};
}

void Subscription::hold_server() {
  hold_until_ = client_.worker_.now() + kListenerPatience;
  client_.worker_.set_alarm(*this, hold_until_);
}

void Subscription::let_server_go() {
  if (std::exchange(hold_until_, kNever) == kNever) return;
  client_awaits() ? client_.on_replies() : client_.advance();
}

// The listener

void Subscription::ask() {
  ++unconfirmed_;
  asked_in_link_ = true;
  ChannelListener::settle(
      client_.worker_.proxy(), client_.route_,
      {client_.id(), &client_.worker_, client_.weak_from_this(), client_.session_.channels});
}

void Subscription::settle() {
  client_.server_->heard = {};
  cancel_at_ = kNever;
  if (lost_) return;
  ask();
  if (own_.open() && audience_ && !audience_->late()) hold_server();
}

void Subscription::on_confirmed(std::shared_ptr<Audience> audience,
                                std::vector<std::string> channels, std::uint64_t position) {
  if (client_.is_closed() || lost_) return;
  join(std::move(audience), std::move(channels));
  confirmed_at_ = position;
  if (--unconfirmed_ > 0) return;
  if (Server* server = client_.server_; server != nullptr && asked_in_link_ && audience_) {
    if (!own_.open()) open_own(*server, position);
    if (client_awaits()) server->heard = {audience_->listener(), position};
  }
  let_server_go();
  proceed();
}

void Subscription::join(std::shared_ptr<Audience> audience, std::vector<std::string> channels) {
  if (channels.empty()) audience = nullptr;
  if (audience == audience_ && channels == channels_) return;
  if (audience_) audience_->remove(*this, channels_);
  if (audience_ && audience != audience_) {
    if (std::exchange(in_line_, false)) audience_->withdraw(*this);
    queue_.clear();
    own_ = {};
  }
  audience_ = std::move(audience);
  channels_ = std::move(channels);
  if (audience_) audience_->add(*this, channels_);
}

void Subscription::on_lost(const Refusal& refusal) {
  if (client_.is_closed() || lost_) return;
  lost_ = refusal;
  unconfirmed_ = 0;
  let_server_go();
  proceed();
}

void Subscription::leave() {
  Worker& worker = client_.worker_;
  if (audience_ || unconfirmed_ > 0) {
    ChannelListener::settle(worker.proxy(), client_.route_, {client_.id(), &worker, {}, {}});
  }
  join(nullptr, {});
  end_link();
  worker.clear_alarm(*this);
}

// The client

bool Subscription::client_awaits() const { return client_.state_ == Client::State::Subscribing; }

bool Subscription::adds_channels() const {
  return !std::ranges::includes(channels_, client_.session_.channels);
}

void Subscription::on_parcel(const std::shared_ptr<const Parcel>& parcel) {
  if (queue_.bytes() > client_.lane().rules.max_session_state + 2 * Stream::kHighWater) {
    return client_.refuse({std::string(sqlstate::kProgramLimitExceeded),
                           "unread notifications exceed max_session_state"});
  }
  queue_.push(parcel);
  if (!in_line_) proceed();
}

void Subscription::proceed() {
  if (!client_.between_transactions()) return;
  if (client_.gone_ || !audience_) queue_.clear();
  // What it sent before its goodbye runs, whatever becomes of the listener.
  if (client_.gone_) {
    if (client_awaits() && !holds_server()) client_.on_channels_settled();
    return;
  }
  if (lost_ && queue_.empty()) {
    // Its transaction has committed, but a LISTEN must not seem to have worked.
    if (client_awaits() && !adds_channels()) write_ready(client_.out(), 'I');
    return client_.refuse(*lost_);
  }
  if (client_awaits() && !lost_ && unconfirmed_ == 0 && !queue_.has_any_before(confirmed_at_)) {
    return client_.on_channels_settled();
  }
  if (queue_.empty()) return;
  if (client_.backlog() >= kTurnBytes) return client_.await_sending();
  if (!std::exchange(in_line_, true)) audience_->enqueue(*this);
}

std::size_t Subscription::take_turn() {
  in_line_ = false;
  if (!client_.between_transactions()) return 0;
  const std::size_t work = queue_.deliver(client_.session_, own_, kTurnBytes, client_.out());
  client_.flush();
  proceed();
  return work;
}

// Not at once: a cancel often comes just as the transaction ends, and must then do no harm.
void Subscription::cancel() {
  cancel_at_ = std::min(cancel_at_, client_.worker_.now() + kListenerPatience);
  client_.worker_.set_alarm(*this, cancel_at_);
}

void Subscription::on_alarm() {
  const Time now = client_.worker_.now();
  if (now >= hold_until_) {
    if (audience_) audience_->note_late();
    let_server_go();
  }
  if (now >= cancel_at_) {
    cancel_at_ = kNever;
    if (client_awaits() && adds_channels()) {
      client_.refuse({std::string(sqlstate::kQueryCanceled),
                      "canceled while waiting for the connection that listens for notifications"});
    } else if (client_awaits()) {
      client_.on_channels_settled();
    }
  }
  if (!client_.is_closed()) client_.worker_.set_alarm(*this, std::min(hold_until_, cancel_at_));
}

}  // namespace cistern
