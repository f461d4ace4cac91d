#include "pooler/notify/channel_listener.h"

#include "pooler/backend/internal_query.h"
#include "pooler/backend/reports.h"
#include "pooler/notify/subscription.h"
#include "pooler/session/server_version.h"
#include "pooler/wire/writer.h"

namespace cistern {
namespace {

Refusal listener_lost(std::string_view why) {
  return {std::string(sqlstate::kConnectionFailure),
          "lost the server connection that listened for notifications: " + std::string(why)};
}

Parameters listener_settings(const Defaults& defaults) {
  Parameters settings = defaults.settings;
  // Each client converts for itself.
  const auto encoding = defaults.reported.find("server_encoding");
  if (encoding) settings.set("client_encoding", *encoding);
  const std::string_view version = defaults.reported.find("server_version").value_or("");
  if (major_version(version) >= 14) settings.set("idle_session_timeout", "0");
  return settings;
}

}  // namespace

// Starting

ChannelListener::ChannelListener(Lender& lender, RoutePtr route, std::uint64_t id, OnEnd on_end)
    : lender_(lender),
      worker_(lender.worker()),
      route_(std::move(route)),
      id_(id),
      on_end_(std::move(on_end)) {}

void ChannelListener::start() {
  lender_.supervision().begin_listening(
      route_,
      worker_.loop().callback([self = shared_from_this()](const std::optional<Refusal>& refusal) {
        self->on_admission(refusal);
      }));
}

void ChannelListener::on_admission(const std::optional<Refusal>& refusal) {
  if (!on_end_) return refusal ? void() : lender_.supervision().end_listening(route_);
  if (refusal) return fail(*refusal);
  admitted_ = true;
  wait_for_server();
}

void ChannelListener::wait_for_server() {
  request_.emplace(*route_, static_cast<Borrower&>(*this), worker_.now()).listens = true;
  progress_at_ = worker_.now();
  set_alarm(worker_.loop(), next_deadline());
  lender_.borrow(*request_, {}, true);
}

Time ChannelListener::gives_up_at() const {
  return expiry(request_->since, worker_.shard(*route_).settings.query_wait_timeout);
}

// Pinned subscribers may keep every place under a cap, while they wait for this listener.
void ChannelListener::review_wait() {
  progress_at_ = worker_.now();
  lender_.supervision().review_listening(
      route_, worker_.loop().callback([self = shared_from_this()](const Refusal& refusal) {
        if (self->request_) self->fail(refusal);
      }));
}

void ChannelListener::on_server(Lease lease) {
  link(std::move(lease));
  proceed();
}

void ChannelListener::link(Lease lease) {
  request_.reset();
  lease_ = std::move(lease);
  lease_->listens = true;
  progress_at_ = worker_.now();
  session_ = own_session(*lease_, listener_settings(*lease_->identity.defaults));
  lease_->link_to(*this, session_, replies_, own_rules(), stats_);
}

// Only the first query has a prelude, so nobody has been told anything yet.
void ChannelListener::take_another_server() {
  lease_.close(kNotRestored);
  asked_.insert(asked_.begin(), sent_.begin(), sent_.end());
  sent_.clear();
  query_running_ = false;
  leaving_ ? end() : wait_for_server();
}

// Channels

void ChannelListener::subscribe(Subscriber subscriber) {
  asked_.push_back(std::move(subscriber));
  proceed();
}

void ChannelListener::answer_alone(const Subscriber& subscriber, Refusal refusal) {
  subscriber.home->loop().post([weak = subscriber.subscription,
                                needs_listener = !subscriber.channels.empty(),
                                refusal = std::move(refusal)] {
    const auto subscription = weak.lock();
    if (!subscription) return;
    needs_listener ? subscription->on_lost(refusal) : subscription->on_confirmed(nullptr, {}, 0);
  });
}

void ChannelListener::proceed() {
  if (!lease_) return;
  if (!held_ && !query_running_ && lease_->in_step() && lease_.link().at_rest()) {
    if (leaving_) {
      clear_alarm();
      return lease_.take_out([this, self = shared_from_this(), &server = *lease_] {
        end(SavedListener{&server, std::move(subscribers_), std::move(deserted_), position_});
      });
    }
    if (!asked_.empty() || !deserted_.empty() || (shows_channels_ && shared_)) {
      send_changes();
      if (lease_.link().broken()) return on_replies();
    } else if (subscribers_.empty()) {
      lease_->listens = false;
      lease_->set_reading(true);
      lease_.release();
      return end();
    }
  }
  lease_->set_reading(!is_ahead());
  set_alarm(worker_.loop(), next_deadline());
}

// Even an empty query makes the server send every notification that was committed before it.
void ChannelListener::send_changes() {
  std::string sql;
  for (const std::string& channel : std::exchange(deserted_, {})) {
    if (!demand_.contains(channel)) sql += "UNLISTEN " + quote_identifier(channel) + ";";
  }
  for (const Subscriber& subscriber : asked_) {
    for (const std::string& channel : subscriber.channels) {
      if (!demand_.contains(channel)) sql += "LISTEN " + quote_identifier(channel) + ";";
    }
  }
  sent_ = std::exchange(asked_, {});
  Buffer request;
  Writer(request, frontend::kQuery).text(sql);
  lease_.link().from_client(request.view(), worker_.now());
  lease_->flush();
  query_running_ = true;
  shows_channels_ = !sql.empty();
  progress_at_ = worker_.now();
}

void ChannelListener::apply_changes() {
  query_running_ = false;
  send_parcels();
  std::map<int, std::vector<Audience::Mail>> mail;
  for (Subscriber& subscriber : std::exchange(sent_, {})) {
    const int worker = subscriber.home->loop().index();
    if (!audiences_[worker]) audiences_[worker] = std::make_shared<Audience>(*subscriber.home, id_);
    mail[worker].emplace_back(
        Audience::Confirmation{subscriber.subscription, subscriber.channels, position_});
    record(subscriber.id, std::move(subscriber.channels));
  }
  for (auto& [worker, confirmations] : mail) audiences_[worker]->send(std::move(confirmations));
}

void ChannelListener::record(std::uint64_t id, std::vector<std::string> channels) {
  for (const std::string& channel : channels) ++demand_[channel];
  if (const auto before = subscribers_.extract(id)) {
    for (const std::string& channel : before.mapped()) {
      if (--demand_[channel] > 0) continue;
      demand_.erase(channel);
      deserted_.push_back(channel);
    }
  }
  if (!channels.empty()) subscribers_.emplace(id, std::move(channels));
}

// Notifications

void ChannelListener::on_replies() {
  progress_at_ = worker_.now();
  const Link::Result result = lease_.link().settle();
  if (result.kind == Link::Result::Kind::Resend) return take_another_server();
  if (result.broken()) return on_server_lost();
  std::string_view rest = replies_.view();
  while (const auto message = take_message(rest)) {
    if (message->type == backend::kNotification) pack(*message);
    if (message->type == backend::kReady) apply_changes();
    if (message->type == backend::kError) {
      return fail({std::string(error_field(message->body(), 'C')),
                   std::string(error_field(message->body(), 'M'))});
    }
  }
  replies_.consume(replies_.size() - rest.size());
  send_parcels();
  proceed();
}

void ChannelListener::pack(const Message& notification) {
  Reader reader(notification.body());
  reader.u32();
  const auto wanted = demand_.find(reader.text());
  if (wanted != demand_.end()) parcels_[wanted->first].add(position_++, notification);
}

void ChannelListener::send_parcels() {
  if (parcels_.empty()) return;
  std::vector<Audience::Mail> mail;
  std::size_t bytes = 0;
  for (auto& [channel, parcel] : std::exchange(parcels_, {})) {
    parcel.channel = channel;
    bytes += parcel.bytes;
    mail.emplace_back(std::in_place_index<0>, std::make_shared<const Parcel>(std::move(parcel)));
  }
  undelivered_ += bytes;
  mail.emplace_back(
      Audience::Receipt(nullptr, [&home = worker_, weak = weak_from_this(), bytes](void*) {
        home.loop().post([weak, bytes] {
          const auto self = weak.lock();
          if (!self) return;
          if (self->is_ahead()) self->progress_at_ = self->worker_.now();
          self->undelivered_ -= bytes;
          self->proceed();
        });
      }));
  for (const auto& [worker, audience] : audiences_) audience->send(mail);
}

// What the workers cannot yet hand out waits in PostgreSQL's queue. Here it would count against
// clients that read all they are sent.
bool ChannelListener::is_ahead() const {
  return undelivered_ > worker_.settings().max_session_state / 4;
}

// Timeouts

Time ChannelListener::next_deadline() const {
  using namespace std::literals;
  if (request_) return std::min(gives_up_at(), progress_at_ + 1s);
  if (!lease_ || is_ahead()) return kNever;
  const Settings& settings = worker_.settings();
  if (query_running_) return expiry(progress_at_, settings.server_connect_timeout);
  if (held_) return kNever;
  return progress_at_ + std::clamp<Duration>(settings.server_check_delay, 1s, 10s);
}

void ChannelListener::on_alarm() {
  // Nobody prompts it for a server that was retired while on its way here.
  if (lease_ && !leaving_ && lease_->close_reason != nullptr) return on_server_unwanted();
  if (worker_.now() >= next_deadline()) {
    if (request_ && worker_.now() >= gives_up_at())
      return fail({std::string(sqlstate::kProtocolViolation), "query_wait_timeout"});
    if (query_running_) return fail(listener_lost("no answer within server_connect_timeout"));
    // It has no changes to send, but learns whether the server is still there.
    request_ ? review_wait() : send_changes();
  }
  set_alarm(worker_.loop(), next_deadline());
}

// Ending

void ChannelListener::on_server_lost() {
  const char* reason = lease_->cut_reason;
  fail(listener_lost(reason != nullptr ? reason : "server conn crashed?"));
}

void ChannelListener::on_server_unwanted() {
  const char* reason = lease_->close_reason;
  fail(listener_lost(reason != nullptr ? reason : "closed by the operator"));
}

void ChannelListener::fail(const Refusal& refusal) {
  send_parcels();
  for (const auto& [worker, audience] : audiences_) audience->send_end(refusal);
  for (const auto* list : {&sent_, &asked_}) {
    for (const Subscriber& subscriber : *list) answer_alone(subscriber, refusal);
  }
  if (lease_) lease_.close("the listening connection ended");
  end();
}

void ChannelListener::end(std::optional<SavedListener> saved) {
  clear_alarm();
  request_.reset();
  if (admitted_) lender_.supervision().end_listening(route_);
  std::exchange(on_end_, nullptr)(*this, std::move(saved));
}

// A live upgrade

void ChannelListener::set_held(bool held) {
  if (std::exchange(held_, held) && !held) proceed();
}

void ChannelListener::leave() {
  held_ = false;
  leaving_ = true;
  lease_ ? proceed() : end();
}

void ChannelListener::restore(SavedListener saved, Audiences audiences) {
  admitted_ = true;
  audiences_ = std::move(audiences);
  for (auto& [id, channels] : saved.subscribers) record(id, std::move(channels));
  deserted_ = std::move(saved.deserted);
  position_ = saved.position;
  link(lender_.adopt(*saved.server));
  lease_->read_restored();
  proceed();
}

void ChannelListener::describe_link(ConnectionInfo& server) {
  server.application_name = "cistern listener";
}

}  // namespace cistern
