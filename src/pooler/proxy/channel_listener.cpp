#include "pooler/proxy/channel_listener.h"

#include "pooler/proxy/client.h"
#include "pooler/proxy/errand.h"
#include "pooler/proxy/proxy.h"
#include "pooler/proxy/reports.h"
#include "pooler/wire/writer.h"

namespace cistern {
namespace {

// Always through the mailbox, so that a client gets everything in the order of sending.
template <typename Call>
void tell(const ChannelListener::Subscriber& subscriber, Call call) {
  subscriber.worker->post([client = subscriber.client, call = std::move(call)] {
    if (const auto alive = client.lock()) call(*alive);
  });
}

Refusal listener_lost(std::string_view why) {
  return {std::string(sqlstate::kConnectionFailure),
          "lost the server connection that listened for notifications: " + std::string(why)};
}

}  // namespace

void ChannelListener::settle(Proxy& proxy, std::shared_ptr<Route> route, Subscriber subscriber) {
  Worker& home = proxy.worker(0);
  home.post([&home, route = std::move(route), subscriber = std::move(subscriber)]() mutable {
    if (!route->listener && subscriber.channels.empty()) {
      return tell(subscriber, [](Client& client) { client.on_channels_settled(); });
    }
    if (!route->listener) route->listener = std::make_shared<ChannelListener>(home, route);
    route->listener->asked_.push_back(std::move(subscriber));
    route->listener->proceed();
  });
}

ChannelListener::ChannelListener(Worker& worker, std::shared_ptr<Route> route)
    : worker_(worker), route_(std::move(route)) {
  listens = true;
  worker_.proxy().set_listening(route_, true);
}

void ChannelListener::proceed() {
  if (server_ == nullptr) {
    if (std::exchange(waiting_, true)) return;
    since = worker_.now();
    const auto& lane = route_->refresh_lane(worker_.index(), worker_.runtime());
    worker_.set_alarm(*this, expiry(since, lane.settings.query_wait_timeout));
    return worker_.borrow(*route_, *this, {}, true);
  }
  if (query_running_ || !server_->in_step()) return;
  if (!asked_.empty() || !deserted_.empty()) return send_changes();
  if (!subscribers_.empty()) return;
  worker_.release(*std::exchange(server_, nullptr));
  end();
}

void ChannelListener::on_server(Server& server) {
  worker_.clear_alarm(*this);
  server_ = &server;
  waiting_ = false;
  // Each client converts for itself.
  Parameters settings = server.defaults->settings;
  const auto encoding = server.defaults->reported.find("server_encoding");
  if (encoding) settings.set("client_encoding", *encoding);
  session_ = own_session(server, std::move(settings));
  server.link_to(*this, session_, replies_, own_rules(), stats_);
  proceed();
}

// Even an empty query makes the server send every notification that was committed before it.
void ChannelListener::send_changes() {
  std::string sql;
  for (const std::string& channel : std::exchange(deserted_, {})) {
    if (!audiences_.contains(channel)) sql += "UNLISTEN " + quote_identifier(channel) + ";";
  }
  for (const Subscriber& subscriber : asked_) {
    for (const std::string& channel : subscriber.channels) {
      if (!audiences_.contains(channel)) sql += "LISTEN " + quote_identifier(channel) + ";";
    }
  }
  sent_ = std::exchange(asked_, {});
  Buffer request;
  Writer(request, frontend::kQuery).text(sql);
  server_->link().from_client(request.view(), worker_.now());
  server_->flush();
  query_running_ = true;
}

void ChannelListener::apply_changes() {
  query_running_ = false;
  for (Subscriber& subscriber : std::exchange(sent_, {})) {
    if (auto before = subscribers_.extract(subscriber.id)) {
      for (const std::string& channel : before.mapped().channels) {
        const auto audience = audiences_.find(channel);
        audience->second.erase(subscriber.id);
        if (!audience->second.empty() || std::ranges::binary_search(subscriber.channels, channel)) {
          continue;
        }
        deserted_.push_back(channel);
        audiences_.erase(audience);
      }
    }
    for (const std::string& channel : subscriber.channels)
      audiences_[channel].insert(subscriber.id);
    tell(subscriber, [](Client& client) { client.on_channels_settled(); });
    if (!subscriber.channels.empty()) subscribers_.emplace(subscriber.id, std::move(subscriber));
  }
}

void ChannelListener::on_replies() {
  if (server_->link().settle() == Link::Standing::Broken) return on_server_lost();
  std::string_view rest = replies_.view();
  while (const auto message = take_message(rest)) {
    if (message->type == backend::kNotification) deliver(*message);
    if (message->type == backend::kReady) apply_changes();
    if (message->type == backend::kError) {
      return fail({std::string(error_field(message->body(), 'C')),
                   std::string(error_field(message->body(), 'M'))});
    }
  }
  replies_.consume(replies_.size() - rest.size());
  proceed();
}

void ChannelListener::deliver(const Message& notification) {
  Reader reader(notification.body());
  reader.u32();
  const auto audience = audiences_.find(reader.text());
  if (audience == audiences_.end()) return;
  const auto bytes = std::make_shared<const std::string>(notification.bytes);
  for (const std::uint64_t id : audience->second) {
    tell(subscribers_.at(id), [bytes](Client& client) { client.on_notification(*bytes); });
  }
}

void ChannelListener::on_server_lost() { fail(listener_lost("server conn crashed?")); }

void ChannelListener::on_server_unwanted() { fail(listener_lost("closed by the operator")); }

void ChannelListener::on_alarm() {
  route_->pool.withdraw(*this);
  fail({std::string(sqlstate::kProtocolViolation), "query_wait_timeout"});
}

// Notifications may have been missed, and only a lost connection tells a client that.
void ChannelListener::fail(const Refusal& refusal) {
  const auto disconnect = [refusal](Client& client) { client.refuse(refusal); };
  for (const auto& entry : subscribers_) tell(entry.second, disconnect);
  for (const auto* list : {&sent_, &asked_}) {
    for (const Subscriber& subscriber : *list) {
      if (!subscriber.channels.empty()) tell(subscriber, disconnect);
      tell(subscriber, [](Client& client) { client.on_channels_settled(); });
    }
  }
  if (server_ != nullptr) server_->leave_to_close("the listening connection ended");
  end();
}

void ChannelListener::end() {
  worker_.clear_alarm(*this);
  worker_.proxy().set_listening(route_, false);
  // Callers up the stack are still inside this object.
  worker_.post([self = std::move(route_->listener)] {});
}

void ChannelListener::describe_link(ConnectionInfo& server) {
  server.application_name = "cistern listener";
}

}  // namespace cistern
