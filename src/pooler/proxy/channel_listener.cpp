#include "pooler/proxy/channel_listener.h"

#include "pooler/proxy/client.h"
#include "pooler/proxy/errand.h"
#include "pooler/proxy/proxy.h"
#include "pooler/proxy/reports.h"
#include "pooler/session/server_version.h"
#include "pooler/wire/writer.h"

namespace cistern {
namespace {

// For one who gets no confirmation from an audience. With no channels, it needs no listener.
void answer_alone(const ChannelListener::Subscriber& subscriber, Refusal refusal = {}) {
  subscriber.worker->post([client = subscriber.client,
                           needs_listener = !subscriber.channels.empty(),
                           refusal = std::move(refusal)] {
    const auto alive = client.lock();
    if (!alive) return;
    needs_listener ? alive->subscription().on_lost(refusal)
                   : alive->subscription().on_confirmed(nullptr, {}, 0);
  });
}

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

void ChannelListener::settle(Proxy& proxy, std::shared_ptr<Route> route, Subscriber subscriber) {
  Worker& home = proxy.worker(0);
  home.post([&home, route = std::move(route), subscriber = std::move(subscriber)]() mutable {
    if (!route->listener && subscriber.channels.empty()) return answer_alone(subscriber);
    ChannelListener& listener = find_or_start(home, route);
    listener.asked_.push_back(std::move(subscriber));
    listener.proceed();
  });
}

// LISTEN needs no privilege, so any user's connection can do it for another. But that user can end
// it, so it is shared only where connections are scarce.
ChannelListener& ChannelListener::find_or_start(Worker& home, const std::shared_ptr<Route>& route) {
  if (route->listener) return *route->listener;
  const auto& lane = route->refresh_lane(home.index(), home.runtime());
  const bool scarce =
      lane.settings.max_db_connections > 0 || home.settings().max_connections_percent > 0;
  auto listener = route->database->listener.lock();
  if (!scarce || !listener || listener->stage_ == Stage::Ended) {
    listener = std::make_shared<ChannelListener>(home, route);
    home.proxy().begin_listening(route, [&home, listener](std::optional<Refusal> refusal) {
      home.post([listener, refusal = std::move(refusal)] { listener->on_admission(refusal); });
    });
  }
  listener->serve(route);
  return *listener;
}

ChannelListener::ChannelListener(Worker& worker, std::shared_ptr<Route> route)
    : worker_(worker), id_(worker.proxy().next_id()), route_(std::move(route)) {
  listens = true;
}

void ChannelListener::serve(const std::shared_ptr<Route>& route) {
  route->listener = shared_from_this();
  route->database->listener = route->listener;
  served_.push_back(route);
}

void ChannelListener::on_admission(const std::optional<Refusal>& refusal) {
  if (refusal) return fail(*refusal);
  stage_ = Stage::Waiting;
  since = worker_.now();
  worker_.set_alarm(*this, next_deadline());
  worker_.borrow(*route_, *this, {}, true);
}

void ChannelListener::on_server(Server& server) {
  stage_ = Stage::Listening;
  server_ = &server;
  server.listens = true;
  progress_at_ = worker_.now();
  session_ = own_session(server, listener_settings(*server.defaults));
  server.link_to(*this, session_, replies_, own_rules(), stats_);
  proceed();
}

// Only the first query has a prelude, so nobody has been told anything yet.
void ChannelListener::take_another_server() {
  std::exchange(server_, nullptr)->leave_to_close(kNotRestored);
  asked_.insert(asked_.begin(), sent_.begin(), sent_.end());
  sent_.clear();
  query_running_ = false;
  on_admission(std::nullopt);
}

// Channels

void ChannelListener::proceed() {
  if (stage_ != Stage::Listening) return;
  if (!query_running_ && server_->in_step()) {
    if (!asked_.empty() || !deserted_.empty() || (shows_channels_ && served_.size() > 1)) {
      send_changes();
      if (server_->link().setback() == Setback::Retry) return take_another_server();
    } else if (subscribers_.empty()) {
      server_->listens = false;
      server_->set_reading(true);
      worker_.release(*std::exchange(server_, nullptr));
      return end();
    }
  }
  server_->set_reading(!is_ahead());
  worker_.set_alarm(*this, next_deadline());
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
  server_->link().from_client(request.view(), worker_.now());
  server_->flush();
  query_running_ = true;
  shows_channels_ = !sql.empty();
  progress_at_ = worker_.now();
}

void ChannelListener::apply_changes() {
  query_running_ = false;
  send_parcels();
  std::map<Audience*, std::vector<Audience::Mail>> mail;
  for (Subscriber& subscriber : std::exchange(sent_, {})) {
    mail[audience_on(*subscriber.worker).get()].emplace_back(
        Audience::Confirmation{subscriber.client, subscriber.channels, position_});
    record(std::move(subscriber));
  }
  for (auto& [audience, confirmations] : mail) audience->send(std::move(confirmations));
}

void ChannelListener::record(Subscriber subscriber) {
  for (const std::string& channel : subscriber.channels) ++demand_[channel];
  if (const auto before = subscribers_.extract(subscriber.id)) {
    for (const std::string& channel : before.mapped().channels) {
      if (--demand_[channel] > 0) continue;
      demand_.erase(channel);
      deserted_.push_back(channel);
    }
  }
  if (!subscriber.channels.empty()) subscribers_.emplace(subscriber.id, std::move(subscriber));
}

const std::shared_ptr<Audience>& ChannelListener::audience_on(Worker& worker) {
  std::shared_ptr<Audience>& audience = audiences_[&worker];
  if (!audience) audience = std::make_shared<Audience>(worker, id_);
  return audience;
}

// Notifications

void ChannelListener::on_replies() {
  progress_at_ = worker_.now();
  if (server_->link().setback() == Setback::Retry) return take_another_server();
  if (server_->link().settle() == Link::Standing::Broken) return on_server_lost();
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
        home.post([weak, bytes] {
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
  if (stage_ == Stage::Waiting) {
    return expiry(since, route_->lane(worker_.index()).settings.query_wait_timeout);
  }
  if (stage_ != Stage::Listening || is_ahead()) return kNever;
  const Settings& settings = worker_.settings();
  if (query_running_) return expiry(progress_at_, settings.server_connect_timeout);
  return progress_at_ + std::clamp<Duration>(settings.server_check_delay, 1s, 10s);
}

void ChannelListener::on_alarm() {
  if (worker_.now() >= next_deadline()) {
    if (stage_ == Stage::Waiting) {
      route_->pool.withdraw(*this);
      return fail({std::string(sqlstate::kProtocolViolation), "query_wait_timeout"});
    }
    if (query_running_) return fail(listener_lost("no answer within server_connect_timeout"));
    send_changes();  // none, to learn whether the server is still there
  }
  worker_.set_alarm(*this, next_deadline());
}

// Ending

void ChannelListener::on_server_lost() {
  const char* reason = server_->cut_reason;
  fail(listener_lost(reason != nullptr ? reason : "server conn crashed?"));
}

void ChannelListener::on_server_unwanted() {
  const char* reason = server_->close_reason;
  fail(listener_lost(reason != nullptr ? reason : "closed by the operator"));
}

void ChannelListener::fail(const Refusal& refusal) {
  send_parcels();
  for (const auto& [worker, audience] : audiences_) audience->send_end(refusal);
  for (const auto* list : {&sent_, &asked_}) {
    for (const Subscriber& subscriber : *list) answer_alone(subscriber, refusal);
  }
  if (server_ != nullptr) server_->leave_to_close("the listening connection ended");
  end();
}

void ChannelListener::end() {
  worker_.clear_alarm(*this);
  if (stage_ != Stage::Applying) worker_.proxy().end_listening(route_);
  stage_ = Stage::Ended;
  // Callers up the stack are still inside this object.
  worker_.post([self = shared_from_this()] {});
  for (const auto& route : served_) route->listener = nullptr;
}

void ChannelListener::describe_link(ConnectionInfo& server) {
  server.application_name = "cistern listener";
}

}  // namespace cistern
