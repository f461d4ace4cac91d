#include "pooler/frontend/client_report.h"

namespace cistern {

std::optional<Time> waiting_since(const client_state::State& state) {
  using namespace client_state;
  if (const auto* search = std::get_if<ServerSearch>(&state); search && !search->is_shared())
    return search->request().since;
  const auto* logging_in = std::get_if<LoggingIn>(&state);
  return logging_in != nullptr ? logging_in->login->waiting_since() : std::nullopt;
}

namespace {

std::optional<RelayedTls> tls_of(const Client& client, Environment& environment) {
  if (const RelayedTls* relayed = client.relayed_tls()) return *relayed;
  if (client.tls() == nullptr) return std::nullopt;
  return RelayedTls{client.tls()->description(), environment.local_address(client.fd())};
}

}  // namespace

ConnectionInfo describe_client(const Client& client, const Worker& worker) {
  Environment& environment = worker.environment();
  const Membership& membership = client.membership();
  const RoutePtr& route = membership.route();
  const auto since = waiting_since(client.state());
  const auto tls = tls_of(client, environment);
  const bool local = client.peer.is_unix();
  ConnectionInfo info{
      .id = client.id(),
      .fd = client.fd(),
      .user = membership.user() ? membership.user()->name : "(nouser)",
      .database = route ? route->database->name : "(nodb)",
      .route = route ? route->id : 0,
      .replication = membership.replication,
      .state = since                                  ? "waiting"
               : client.is<client_state::LoggingIn>() ? "login"
               : client.is<client_state::Idle>()      ? "idle"
                                                      : "active",
      .address = client.peer,
      .local = tls     ? tls->local
               : local ? client.peer
                       : environment.local_address(client.fd()),
      .connect_time = client.connected_at(),
      .request_time = client.active_at(),
      .wait = since ? elapsed(*since, worker.now()) : Duration::zero(),
      .tls = tls ? tls->description : "",
      .application_name =
          std::string(client.session().settings.find("application_name").value_or("")),
      .prepared_statements = client.session().statements.size(),
      .unread_bytes = client.in.size(),
      .unsent_bytes = client.backlog(),
  };
  if (const auto peer = local ? environment.peer_credentials(client.fd()) : std::nullopt)
    info.remote_pid = peer->pid;

  const Server* server = client.server();
  if (server == nullptr) return info;
  info.link = server->id;
  info.cancelling = server->cancelling();
  info.server_pid = server->session.pid;
  const Pins& pins = server->link().pins();
  for (std::size_t i = 0; i < kPinNames.size(); ++i) {
    const auto pin = static_cast<Pin>(i);
    if (pins.has(pin)) info.pins.push_back({pin, pins.cause(pin)});
  }
  return info;
}

ClientIdentity identify_client(const Client& client, Environment& environment) {
  const Membership& membership = client.membership();
  return {.id = client.id(),
          .route = membership.route(),
          .user = membership.user()->name,
          .replication = membership.replication,
          .console = membership.console,
          .peer = client.peer,
          .tls = tls_of(client, environment),
          .connected_at = client.connected_at(),
          .key = client.key(),
          .reported_at_login = client.session().reported_at_login};
}

}  // namespace cistern
