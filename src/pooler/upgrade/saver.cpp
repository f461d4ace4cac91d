#include "pooler/upgrade/saver.h"

#include <sys/socket.h>

#include <system_error>

#include "pooler/proxy/acceptor.h"
#include "pooler/proxy/login.h"
#include "pooler/proxy/proxy.h"
#include "pooler/upgrade/format.h"

namespace cistern {

Handover::Result<std::string> Handover::Saver::save(const Fd& door) {
  Snapshot snapshot{.last_id = proxy_.last_id_,
                    .last_statement_id = Statement::latest_id(),
                    .paused = proxy_.paused(),
                    .door = add_socket(door.get())};
  for (SettingRow& row : show_settings(proxy_.runtime()->settings())) {
    snapshot.settings.emplace(row.key, std::move(row.value));
  }
  for (const Listener& listener : proxy_.acceptor_->listeners()) {
    snapshot.listeners.push_back({add_socket(listener.fd()), listener.owns_file()});
  }
  for (const auto& database : proxy_.directory().databases()) {
    snapshot.databases.push_back({database->name, database->paused, database->disabled});
  }
  save_hosts(snapshot);
  std::map<const Route*, std::size_t> places;
  for (const auto& route : proxy_.directory().routes()) {
    places[route.get()] = snapshot.routes.size();
    snapshot.routes.push_back(save_route(*route));
  }
  save_clients(snapshot, places);
  if (error_ != 0) {
    return std::unexpected("cannot make a socket pair for each TLS connection: " +
                           std::generic_category().message(error_));
  }
  std::string packed = packer_.pack(snapshot);
  return packer_.pack(Envelope{kHandoverVersion, packer_.table(), std::move(packed)});
}

void Handover::Saver::save_hosts(Snapshot& snapshot) {
  const Hosts& hosts = proxy_.supervisor().hosts();
  for (const auto& host : hosts.all()) {
    snapshot.hosts.push_back({{host->name, host->port}, packer_.pack(*host)});
  }
  for (const auto& [entry, list] : hosts.lists()) {
    snapshot.host_lists.push_back(
        {entry, list->group.target(), names_in(*list), packer_.pack(list->group)});
  }
}

SavedRoute Handover::Saver::save_route(Route& route) {
  SavedRoute saved{.database = route.database->name,
                   .user = route.user->name,
                   .target = proxy_.runtime()->config.find_database(route.database->name),
                   .defaults = route.defaults(),
                   .credentials = route.credentials(),
                   .server_counts = route.server_counts};
  for (int index = 0; index < proxy_.worker_count(); ++index)
    saved.stats += route.lane(index).stats;
  route.pool.remove_idle([&](PooledServer& server) -> const char* {
    saved.idle.push_back(save_server(static_cast<Server&>(server)));
    return nullptr;
  });
  if (const auto& listener = route.listener; listener && listener->route_.get() == &route) {
    saved.channels = {.server = save_server(*listener->server_), .state = packer_.pack(*listener)};
    for (const auto& [id, subscriber] : listener->subscribers_) {
      saved.channels->by_client[id] = subscriber.channels;
    }
  }
  return saved;
}

void Handover::Saver::save_clients(Snapshot& snapshot,
                                   const std::map<const Route*, std::size_t>& places) {
  for (int index = 0; index < proxy_.worker_count(); ++index) {
    snapshot.client_counts += proxy_.worker(index).client_counts();
    proxy_.worker(index).for_each_client([&](Client& client) {
      if (client.is_closed()) return closed_.push_back(&client);
      const Route* route = client.route();
      (route != nullptr ? snapshot.routes[places.at(route)].clients : snapshot.newcomers)
          .push_back(save_client(client));
    });
  }
  snapshot.client_counts.closed += closed_.size();
}

SavedClient Handover::Saver::save_client(Client& client) {
  SavedClient saved{
      .peer = client.peer_,
      .user = client.user_seat_ ? client.user_seat_->name : "",
      .waiting = client.state_ == Client::State::Waiting || client.state_ == Client::State::Shared,
      .state = packer_.pack(client)};
  save_stream(client, TlsRelay::Peer::Client, saved.socket, saved.unsent);
  if (client.uses_tls()) {
    ConnectionInfo info = client.describe();
    saved.relayed_tls = std::move(info.tls);
    saved.relayed_local = info.local;
  }
  saved.awaits_proxy_header =
      client.login_ && client.login_->preamble_.stage_ == Preamble::Stage::ProxyHeader;
  if (client.subscribed() != nullptr) saved.subscription = packer_.pack(*client.subscribed());
  saved.subscribing = client.state_ == Client::State::Subscribing;
  if (client.server_ != nullptr) saved.server = save_server(*client.server_);
  return saved;
}

SavedServer Handover::Saver::save_server(Server& server) {
  const TendedPool::Owned& owned = proxy_.supervisor().tended(server.route).servers.at(&server);
  SavedServer saved{.id = server.id,
                    .timeline = owned.timeline,
                    .endpoint = server.endpoint,
                    .cancel_key = server.cancel_key,
                    .defaults = server.defaults,
                    .replication = server.replication,
                    .retired = server.close_reason != nullptr,
                    .state = packer_.pack(server)};
  save_stream(server, TlsRelay::Peer::Server, saved.socket, saved.unsent);
  return saved;
}

void Handover::Saver::save_stream(Stream& stream, TlsRelay::Peer peer, std::size_t& socket,
                                  std::string& unsent) {
  if (stream.cipher() == nullptr) {
    plain_.push_back(&stream);
    socket = add_socket(stream.fd());
    unsent = stream.staged().view();
  } else {
    std::array<int, 2> pair{-1, -1};
    if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0, pair.data()) != 0) {
      error_ = errno;
      return;
    }
    secured_.push_back({&stream, peer, Fd(pair[0]), Fd(pair[1])});
    socket = add_socket(pair[1]);
  }
  unsent += stream.out().view();
}

std::size_t Handover::Saver::add_socket(int fd) {
  sockets_.push_back(fd);
  return sockets_.size() - 1;
}

void Handover::Saver::fill(std::deque<TlsRelay>& relays) {
  for (std::size_t i = 0; i < secured_.size(); ++i) {
    Secured& each = secured_[i];
    relays[i % relays.size()].add(*each.stream, each.peer, std::move(each.kept));
  }
}

void Handover::Saver::close_the_rest() {
  secured_.clear();
  proxy_.supervisor().watch_.watched_.clear();
  for (Stream* stream : plain_) stream->take_fd();
  // A send that waits in io_uring would keep the socket open.
  for (Stream* stream : closed_) shutdown(stream->fd(), SHUT_RDWR);
  for (Listener& listener : proxy_.acceptor_->listeners()) listener.disown_file();
  proxy_.acceptor_->listeners().clear();
}

}  // namespace cistern
