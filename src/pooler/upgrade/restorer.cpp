#include "pooler/upgrade/restorer.h"

#include "pooler/log/log.h"
#include "pooler/proxy/errand.h"
#include "pooler/proxy/login.h"
#include "pooler/proxy/proxy.h"
#include "pooler/upgrade/format.h"

namespace cistern {

Handover::Result<> Handover::Restorer::restore(std::string_view packed) {
  const std::unexpected<std::string> damaged("the state that was handed over is damaged");
  Envelope envelope;
  unpacker_.unpack(packed, envelope);
  if (!unpacker_.ok()) return damaged;
  if (envelope.version != kHandoverVersion) {
    return std::unexpected(
        fmt::format("the running process writes hand-over version {}, and this one reads version "
                    "{}; restart instead",
                    envelope.version, kHandoverVersion));
  }
  unpacker_ = Unpacker<Format>(std::move(envelope.table));
  unpacker_.unpack(envelope.snapshot, snapshot_);
  if (!unpacker_.ok()) return damaged;

  door_ = take_socket(snapshot_.door);
  for (const SavedListener& saved : snapshot_.listeners) {
    listeners_.emplace_back(take_socket(saved.socket));
  }
  proxy_.paused_ = snapshot_.paused;
  for (const SavedDatabase& saved : snapshot_.databases) {
    const auto database = proxy_.directory().database(saved.name);
    database->paused = saved.paused;
    database->disabled = saved.disabled;
  }
  proxy_.supervisor().reconfigure(nullptr);
  restore_hosts();
  for (const SavedRoute& saved : snapshot_.routes) restore_route(saved);
  // A listener may serve the clients of other routes than its own.
  for (const SavedRoute& saved : snapshot_.routes) {
    if (!saved.channels) continue;
    restore_channels(*saved.channels, proxy_.directory().route(saved.database, saved.user).route);
  }
  for (const SavedClient& saved : snapshot_.newcomers) restore_newcomer(saved);
  proxy_.worker(0).client_counts() = snapshot_.client_counts;
  proxy_.last_id_ = snapshot_.last_id;
  continue_statement_ids(snapshot_.last_statement_id);
  if (!intact_ || !unpacker_.ok()) return damaged;
  resume_clients();
  return {};
}

Fd Handover::Restorer::take_socket(std::size_t place) {
  intact_ &= place < sockets_.size() && sockets_[place];
  return intact_ ? std::move(sockets_[place]) : Fd();
}

// Without this, no host would be fit until its first check, and an old writer could be trusted.
void Handover::Restorer::restore_hosts() {
  Supervisor& supervisor = proxy_.supervisor();
  for (const SavedHost& saved : snapshot_.hosts) {
    const auto host = supervisor.hosts_.host(saved.name.first, saved.name.second);
    unpacker_.unpack(saved.state, *host);
    if (!supervisor.watch_.watched_.contains(host.get())) host->state = {};
  }
  for (const SavedHostList& saved : snapshot_.host_lists) {
    const auto found = supervisor.hosts().lists().find(saved.entry);
    if (found == supervisor.hosts().lists().end()) continue;
    HostList& list = *found->second;
    if (list.group.target() != saved.target || names_in(list) != saved.hosts) continue;
    unpacker_.unpack(saved.group, list.group);
    intact_ &= list.group.standings_.size() == list.hosts.size();
  }
  if (intact_) supervisor.watch_.configure();
}

void Handover::Restorer::restore_route(const SavedRoute& saved) {
  const auto route = proxy_.directory().route(saved.database, saved.user).route;
  route->set_defaults(saved.defaults);
  route->learn(saved.credentials);
  route->lane(0).stats = saved.stats;
  route->server_counts = saved.server_counts;
  if (saved.server_counts.plain + saved.server_counts.tls > 0) {
    proxy_.supervisor().tended(route).ever_connected = true;
  }
  for (const SavedServer& idle : saved.idle) {
    Server& server = restore_server(idle, route);
    unpacker_.unpack(idle.state, server);
    idle_.push_back(&server);
  }
  for (const SavedClient& client : saved.clients) restore_client(client, route);
}

// Its `state` is left to the caller, as linking a server resets some of that.
Server& Handover::Restorer::restore_server(const SavedServer& saved,
                                           const std::shared_ptr<Route>& route) {
  intact_ &= saved.defaults != nullptr;
  OpenedServer opened{.fd = take_socket(saved.socket),
                      .endpoint = saved.endpoint,
                      .cancel_key = saved.cancel_key,
                      .defaults = intact_ ? saved.defaults : std::make_shared<Defaults>()};
  Server& server = proxy_.supervisor().adopt(
      std::make_unique<Server>(std::move(opened), route, saved.id, saved.replication));
  proxy_.supervisor().tended(route).servers.at(&server).timeline = saved.timeline;
  server.out().append(saved.unsent);
  if (saved.retired) server.close_reason = "retired before an upgrade";
  return server;
}

Client& Handover::Restorer::restore_socket(const SavedClient& saved) {
  Worker& worker = proxy_.least_loaded_worker();
  worker.expect_client();
  const auto client = std::make_shared<Client>(worker, take_socket(saved.socket), saved.peer);
  worker.clients_.emplace(client.get(), client);
  unpacker_.unpack(saved.state, *client);
  client->out().append(saved.unsent);
  if (!saved.relayed_tls.empty()) {
    client->extras().relayed_tls = saved.relayed_tls;
    client->extras().relayed_local = saved.relayed_local;
  }
  clients_.push_back({client.get(), saved.waiting});
  by_id_[client->id()] = client.get();
  return *client;
}

void Handover::Restorer::restore_newcomer(const SavedClient& saved) {
  Client& client = restore_socket(saved);
  if (!intact_) return;
  client.start();
  client.login_->preamble_.stage_ =
      saved.awaits_proxy_header ? Preamble::Stage::ProxyHeader : Preamble::Stage::Packet;
}

// A seat is taken whatever the limit, which may now be lower: a reload turns no client out either.
void Handover::Restorer::restore_client(const SavedClient& saved,
                                        const std::shared_ptr<Route>& route) {
  Client& client = restore_socket(saved);
  Worker& worker = client.worker_;
  client.state_ = Client::State::Idle;
  client.route_ = route;
  ++route->clients;
  client.total_seat_ = {proxy_.all_clients(), 0};
  client.database_seat_ = {route->database, 0};
  client.user_seat_ = {proxy_.directory().user(saved.user), 0};
  worker.by_key_.emplace(client.key().index(), &client);
  Route::Lane& lane = route->refresh_lane(worker.index(), worker.runtime());
  Server* server = saved.server ? &restore_server(*saved.server, route) : nullptr;
  intact_ &= client.session_.reported && client.session_.reported_at_login;
  if (!intact_) return;
  client.take_process_id();
  client.attach(worker.loop());
  if (saved.subscription) unpacker_.unpack(*saved.subscription, client.subscription());
  if (saved.subscribing) client.state_ = Client::State::Subscribing;
  if (server == nullptr) return;
  worker.attach(*server);
  const Stats before = lane.stats;
  client.link(*server);
  lane.stats = before;
  unpacker_.unpack(saved.server->state, *server);
  if (saved.subscribing) client.state_ = Client::State::Subscribing;
}

void Handover::Restorer::restore_channels(const SavedChannels& saved,
                                          const std::shared_ptr<Route>& route) {
  Server& server = restore_server(saved.server, route);
  if (!intact_) return;
  Worker& home = proxy_.worker(0);
  route->refresh_lane(0, home.runtime());
  std::make_shared<ChannelListener>(home, route)->serve(route);
  proxy_.supervisor().set_listening(route, true);
  ChannelListener& listener = *route->listener;
  unpacker_.unpack(saved.state, listener);
  home.attach(server);
  server.listens = true;
  listener.server_ = &server;
  listener.stage_ = ChannelListener::Stage::Listening;
  listener.progress_at_ = Clock::now();
  home.set_alarm(listener, listener.next_deadline());
  server.link_to(listener, listener.session_, listener.replies_, own_rules(), listener.stats_);
  unpacker_.unpack(saved.server.state, server);
  for (const auto& [id, channels] : saved.by_client) {
    const auto found = by_id_.find(id);
    intact_ &= found != by_id_.end() && found->second->route_;
    if (!intact_) return;
    Client& client = *found->second;
    if (!client.route_->listener) listener.serve(client.route_);
    listener.record({id, &client.worker_, client.weak_from_this(), channels});
    client.subscription().join(listener.audience_on(client.worker_), channels);
  }
}

// What this has to send stays in buffers until the workers run.
void Handover::Restorer::resume_clients() {
  for (Server* server : idle_) proxy_.return_server(*server, server->idle_since, nullptr);
  // Waiters queue again in their old order, and their waits go on from where they began.
  std::ranges::sort(clients_, {}, [](const Restored& each) {
    return each.waiting ? each.client->since : kNever;
  });
  for (const auto [client, waiting] : clients_) {
    if (waiting) {
      const bool told = client->told_of_wait_;
      client->wait_for_server();
      client->told_of_wait_ = told;
    }
    client->reconfigure();
    client->advance();
  }
}

Fd Handover::Restorer::open() {
  for (std::size_t i = 0; i < listeners_.size(); ++i) {
    if (snapshot_.listeners[i].owns_file) listeners_[i].own_file();
    listeners_[i].tune(proxy_.runtime()->settings());
    log_info("listening on {}", listeners_[i].name());
  }
  if (setting_changed("listen_") || setting_changed("unix_socket_")) {
    log_warning("the listening sockets stay as they were; changing them takes a restart");
  }
  proxy_.listen(std::move(listeners_));

  const bool tls_changed = setting_changed("server_tls");
  for (const SavedRoute& saved : snapshot_.routes) {
    if (!saved.target) continue;
    const auto target = proxy_.runtime()->config.find_database(saved.database);
    if (target && target->same_server_as(*saved.target) && !tls_changed) continue;
    if (!target) proxy_.disconnect_clients(saved.database, "database removed");
    proxy_.supervisor().reconnect(proxy_.directory().route(saved.database, saved.user).route,
                                  target ? "database configuration changed" : "database removed");
  }
  // From now on, whoever knocks is told this process's user.
  listen(door_.get(), SOMAXCONN);
  return std::move(door_);
}

bool Handover::Restorer::setting_changed(std::string_view prefix) const {
  return std::ranges::any_of(show_settings(proxy_.runtime()->settings()), [&](auto& row) {
    const auto before = snapshot_.settings.find(std::string(row.key));
    return row.key.starts_with(prefix) && before != snapshot_.settings.end() &&
           before->second != row.value;
  });
}

}  // namespace cistern
