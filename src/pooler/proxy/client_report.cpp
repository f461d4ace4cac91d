// What the log and the console say of a client.

#include <fmt/core.h>

#include "pooler/net/credentials.h"
#include "pooler/proxy/client.h"
#include "pooler/proxy/login.h"
#include "pooler/proxy/reports.h"

namespace cistern {

std::string Client::label() const {
  const std::string_view database = route_   ? route_->database->name
                                    : login_ ? login_->database()
                                             : std::string_view();
  const std::string_view user = user_seat_ ? user_seat_->name
                                : login_   ? login_->user()
                                           : std::string_view();
  return fmt::format("C-{}: {}/{}@{}", static_cast<const void*>(this),
                     database.empty() ? "(nodb)" : database, user.empty() ? "(nouser)" : user,
                     peer_.text());
}

ConnectionInfo Client::describe() {
  const bool waiting = awaits_server();
  const auto* tls = static_cast<const TlsSession*>(cipher());
  ConnectionInfo info{
      .id = id(),
      .fd = fd(),
      .user = user_seat_ ? user_seat_->name : "(nouser)",
      .database = route_ ? route_->database->name : "(nodb)",
      .route = route_.get(),
      .replication = replication_,
      .state = waiting                                       ? "waiting"
               : login_                                      ? "login"
               : server_ != nullptr || state_ != State::Idle ? "active"
                                                             : "idle",
      .address = peer_,
      .local = peer_.is_unix() ? peer_ : local_address(fd()),
      .connect_time = connected_at_,
      .request_time = active_at_,
      .wait = waiting ? elapsed(since, worker_.now()) : Duration::zero(),
      .self = this,
      .link = server_,
      .tls = tls != nullptr ? tls->description() : "",
      .application_name = std::string(session_.settings.find("application_name").value_or("")),
      .prepared_statements = session_.statements.size(),
      .unread_bytes = in_.size(),
      .unsent_bytes = backlog(),
      .cancelling = cancelling(),
  };
  if (const auto peer = peer_.is_unix() ? peer_credentials(fd()) : std::nullopt) {
    info.remote_pid = peer->pid;
  }
  if (extras_ && !extras_->relayed_tls.empty()) {
    info.tls = extras_->relayed_tls;
    info.local = extras_->relayed_local;
  }
  if (server_ == nullptr) return info;
  info.server_pid = server_->session.pid;
  const Pins& pins = server_->link().state().pins();
  for (std::size_t i = 0; i < kPinNames.size(); ++i) {
    const auto pin = static_cast<Pin>(i);
    if (pins.has(pin)) info.pins.push_back({pin, pins.cause(pin)});
  }
  return info;
}

void Client::describe_link(ConnectionInfo& server) {
  server.link = this;
  server.application_name = session_.settings.find("application_name").value_or("");
  if (cancelling() && !server_->link().running()) server.state = "being_canceled";
}

}  // namespace cistern
