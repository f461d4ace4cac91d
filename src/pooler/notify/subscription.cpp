#include "pooler/notify/subscription.h"

#include <algorithm>

#include "pooler/notify/listeners.h"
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
  server_ = &server;
  if (!audience_ || lost_ || own_.open()) return;
  if (server.heard.listener == audience_->listener()) return open_own(server.heard.position);
  if (audience_->late()) return;
  ask();
  hold_server();
}

void Subscription::end_link() {
  if (own_.open()) own_.until = confirmed_at_;
  note_waiting(kNever);
  server_ = nullptr;
  hold_until_ = kNever;
  asked_in_link_ = false;
}

void Subscription::open_own(std::uint64_t position) {
  own_ = {.backend = server_->session.pid,
          .login_pid = client_.session.pid,
          .from = position,
          .until = OwnNotifications::kOpen};
}

void Subscription::note_waiting(Time since) {
  if (server_ != nullptr) server_->awaits_listener_since = since;
}

Subscription::Verdict Subscription::end_wait() {
  note_waiting(kNever);
  return {.settled = std::exchange(awaited_, false)};
}

void Subscription::hold_server() {
  hold_until_ = worker_.now() + kListenerPatience;
  set_alarm(worker_.loop(), hold_until_);
}

// The listener

void Subscription::ask() {
  ++unconfirmed_;
  asked_in_link_ = true;
  listeners_.subscribe(client_.route, {id_, &home_, weak_from_this(), client_.session.channels});
}

void Subscription::settle(Server* server) {
  server_ = server;
  if (server != nullptr) server->heard = {};
  awaited_ = true;
  note_waiting(worker_.now());
  cancel_at_ = kNever;
  if (lost_) return;
  ask();
  if (server != nullptr && own_.open() && audience_ && !audience_->late()) hold_server();
}

void Subscription::on_confirmed(std::shared_ptr<Audience> audience,
                                std::vector<std::string> channels, std::uint64_t position) {
  if (left_ || lost_) return;
  join(std::move(audience), std::move(channels));
  confirmed_at_ = position;
  if (--unconfirmed_ > 0) return;
  if (server_ != nullptr && asked_in_link_ && audience_) {
    if (!own_.open()) open_own(position);
    if (awaited_) server_->heard = {audience_->listener(), position};
  }
  hold_until_ = kNever;
  client_.wake();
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
  if (left_ || lost_) return;
  lost_ = refusal;
  unconfirmed_ = 0;
  hold_until_ = kNever;
  client_.wake();
}

void Subscription::leave() {
  if (std::exchange(left_, true)) return;
  if (audience_ || unconfirmed_ > 0) listeners_.subscribe(client_.route, {id_, &home_, {}, {}});
  join(nullptr, {});
  end_link();
  clear_alarm();
}

// The client

bool Subscription::adds_channels() const {
  return !std::ranges::includes(channels_, client_.session.channels);
}

void Subscription::on_parcel(const std::shared_ptr<const Parcel>& parcel) {
  const std::size_t limit = worker_.settings().max_session_state + 2 * Stream::kHighWater;
  overflowed_ |= queue_.bytes() > limit;
  if (!overflowed_) queue_.push(parcel);
  if (overflowed_ || !in_line_) client_.wake();
}

std::size_t Subscription::take_turn() {
  in_line_ = false;
  turn_ = 0;
  client_.wake();
  return std::exchange(turn_, std::nullopt).value_or(0);
}

Subscription::Verdict Subscription::proceed(bool between_transactions, bool gone) {
  if (overflowed_) {
    return {.refusal = Refusal{std::string(sqlstate::kProgramLimitExceeded),
                               "unread notifications exceed max_session_state"}};
  }
  if (!between_transactions) return {};
  if (gone || (!audience_ && !lost_)) queue_.clear();
  // What it sent before its goodbye runs, whatever becomes of the listener.
  if (gone) return holds_server() ? Verdict{} : end_wait();
  // With no audience to give it turns, what a lost listener left goes out at the socket's pace.
  if ((turn_ == 0U || !audience_) && !queue_.empty() && client_.socket.backlog() < kTurnBytes) {
    const std::size_t work =
        queue_.deliver(client_.session, own_, kTurnBytes, client_.socket.out());
    if (turn_) turn_ = work;
  }

  // Its transaction has committed, but a LISTEN must not seem to have worked.
  if (lost_ && queue_.empty()) return {awaited_ && !adds_channels(), lost_};
  if (awaited_ && worker_.now() >= cancel_at_) {
    if (!adds_channels()) return end_wait();
    return {.refusal = Refusal{
                std::string(sqlstate::kQueryCanceled),
                "canceled while waiting for the connection that listens for notifications"}};
  }
  if (awaited_ && !lost_ && unconfirmed_ == 0 && !queue_.has_any_before(confirmed_at_))
    return end_wait();
  if (queue_.empty()) return {};
  if (!audience_ || client_.socket.backlog() >= kTurnBytes) {
    client_.socket.await_sending();
  } else if (!std::exchange(in_line_, true)) {
    audience_->enqueue(*this);
  }
  return {};
}

// Not at once: a cancel often comes just as the transaction ends, and must then do no harm.
void Subscription::cancel() {
  cancel_at_ = std::min(cancel_at_, worker_.now() + kListenerPatience);
  set_alarm(worker_.loop(), cancel_at_);
}

void Subscription::on_alarm() {
  const Time now = worker_.now();
  if (now >= hold_until_) {
    if (audience_) audience_->note_late();
    hold_until_ = kNever;
  }
  set_alarm(worker_.loop(), std::min(hold_until_, cancel_at_ > now ? cancel_at_ : kNever));
  client_.wake();
}

// A live upgrade

SavedSubscription Subscription::save() const {
  return {queue_.undelivered(), own_, lost_, confirmed_at_};
}

// What it has been sent here meanwhile is all later, and the queue merges by position.
void Subscription::restore(SavedSubscription saved) {
  for (Parcel& parcel : saved.undelivered)
    queue_.push(std::make_shared<const Parcel>(std::move(parcel)));
  own_ = saved.own;
  if (saved.lost) lost_ = std::move(saved.lost);
  confirmed_at_ = saved.confirmed_at;
}

}  // namespace cistern
