#include "pooler/upgrade/takeover.h"

#include <algorithm>

#include "pooler/log/log.h"
#include "pooler/upgrade/host_records.h"
#include "pooler/upgrade/outline_records.h"
#include "pooler/upgrade/session_records.h"
#include "pooler/upgrade/totals.h"

namespace cistern {
namespace {

bool any_setting_differs(const handover::Outline& outline, const Settings& settings,
                         std::string_view prefix) {
  return std::ranges::any_of(show_settings(settings), [&](const SettingRow& row) {
    const auto before = outline.settings().find(std::string(row.key));
    return row.key.starts_with(prefix) && before != outline.settings().end() &&
           before->second != row.value;
  });
}

}  // namespace

Takeover::Takeover(const UpgradedParts& parts, std::unique_ptr<HandoverLink> link, Process& process)
    : parts_(parts), process_(process), link_(std::move(link)) {
  link_->start(*this);
  OutgoingFrame frame(*link_);
  frame->set_hello(kHandoverVersion);
  frame.send();
}

Takeover::~Takeover() = default;

void Takeover::on_frame(std::string_view bytes, std::vector<Fd> sockets) {
  handover::Frame frame;
  try {
    expect_intact(frame.ParseFromArray(bytes.data(), static_cast<int>(bytes.size())));
    read(frame, sockets);
  } catch (const DamagedFrame& damage) {
    if (stage_ < Stage::CatchingUp) return give_up(damage.what());
    log_error("a connection is lost: {}", damage.what());
    if (frame.has_client()) on_client_closed(frame.client().id());
    on_server_closed(frame.has_client() ? frame.client().link().server().id()
                                        : frame.server().id());
  }
}

// A kind of frame that this build lacks is one that it can do without.
void Takeover::read(const handover::Frame& frame, std::vector<Fd>& sockets) {
  using Frame = handover::Frame;
  const Frame::KindCase kind = frame.kind_case();
  if (stage_ < Stage::CatchingUp) {
    if (kind == Frame::kRefusal) return give_up(frame.refusal());
    expect_intact(kind == (stage_ == Stage::AwaitsOutline ? Frame::kOutline : Frame::kGo));
    return kind == Frame::kGo ? commit(frame.go()) : read_outline(frame.outline(), sockets);
  }
  switch (kind) {
    case Frame::kClient: return receive(frame.client(), sockets);
    case Frame::kListeners: return receive(frame.listeners(), sockets);
    case Frame::kEvent: return receive(frame.event());
    case Frame::kClientClosed: return on_client_closed(frame.client_closed());
    case Frame::kServerClosed: return on_server_closed(frame.server_closed());
    case Frame::kCaughtUp: return catch_up();
    case Frame::kTotals: return add_totals(frame.totals(), parts_.directory, parts_.workers);
    case Frame::kNewcomer: {
      Newcomer newcomer = decode(frame.newcomer(), sockets);
      parts_.workers.accept(parts_.workers.reserve(), std::move(newcomer));
      return;
    }
    case Frame::kServer: {
      Server& server = receive(frame.server(), sockets);
      return parts_.lenders.return_server(server, server.idle_since);
    }
    case Frame::kCancelDone:
      if (const auto found = clients_.find(frame.cancel_done()); found != clients_.end()) {
        found->second.worker->clients.callback(found->first,
                                               [](Client& client) { client.on_cancels_done(); })();
      }
      return;
    default: return;
  }
}

// Before the commit

void Takeover::read_outline(const handover::Outline& outline, std::vector<Fd>& sockets) {
  outlined_ = {outline.clients_size(), outline.servers_size()};
  if (!link_->has_descriptors(outlined_.first + outlined_.second)) {
    return give_up("the new process ran out of descriptors; raise its ulimit -n");
  }
  for (const handover::ListeningSocket& saved : outline.listening()) {
    listening_.push_back({take_socket(sockets, saved.descriptor_place()),
                          decode_enum(saved.role(), ListeningSocket::Role::Upgrades)});
  }
  const ActiveConfig& config = *parts_.config;
  Supervisor& supervisor = parts_.supervisor;
  parts_.ids.continue_after(outline.last_id());
  listening_changed_ = any_setting_differs(outline, config.settings, "listen_") ||
                       any_setting_differs(outline, config.settings, "unix_socket_");
  for (const auto& login : outline.protected_logins())
    config.downgrade_guard->note_protected_login(login.host(), login.user());
  restore_hosts(outline, supervisor.hosts());

  const OutlineReader reader(outline, parts_.directory);
  const bool tls_changed = any_setting_differs(outline, config.settings, "server_tls");
  for (const handover::Route& saved : outline.routes()) {
    const RoutePtr& route = routes_.emplace_back(reader.restore(saved));
    const auto database = config.find_database(route->database->name);
    if (saved.has_target() &&
        (tls_changed || !database || !is_same_target(saved.target(), *database)))
      changed_routes_.push_back(route);
  }
  supervisor.on_hosts_restored();
  add_totals(outline.totals(), parts_.directory, parts_.workers);
  for (const handover::Server& saved : outline.servers()) {
    expect_intact(!servers_.contains(saved.id()) && saved.id() <= outline.last_id());
    Server& server = supervisor.expect(reader.read(saved));
    servers_[server.id] = &server;
  }
  expects_listeners_ = true;
  parts_.listeners.loop().post([&listeners = parts_.listeners] { listeners.expect_listeners(); });
  for (const handover::Client& saved : outline.clients()) {
    expect_intact(!clients_.contains(saved.id()) && saved.id() <= outline.last_id());
    expect(reader.read(saved));
  }

  if (const std::string objection = process_.objection(); !objection.empty())
    return give_up(objection);
  stage_ = Stage::AwaitsGo;
  OutgoingFrame frame(*link_);
  frame->set_ready(true);
  frame.send();
}

// It counts whatever the limits, which may now be lower: a reload turns no client out either.
void Takeover::expect(const ClientIdentity& client) {
  Membership membership;
  membership.replication = client.replication;
  membership.console = client.console;
  membership.join_process(parts_.directory, 0);
  membership.join_route(client.route, client.tls.has_value());
  membership.join_database(0);
  membership.join_user(parts_.directory.user(client.user), 0);

  WorkerParts& parts = parts_.workers.reserve();
  clients_[client.id] = {&parts, client.route, client.reported_at_login};
  Predecessor& predecessor = *this;
  parts.worker.loop().post(
      [&parts, &predecessor, client, membership = std::move(membership)]() mutable {
        parts.clients.add(
            std::make_unique<Client>(parts.host, client, std::move(membership), predecessor));
      });
}

// Whatever differs from the old process's configuration is treated as a reload would treat it.
void Takeover::commit(const handover::Go& go) {
  stage_ = Stage::CatchingUp;
  Directory& directory = parts_.directory;
  for (const std::string& name : go.paused_databases()) *directory.database(name)->paused = true;
  for (const std::string& name : go.disabled_databases()) directory.database(name)->disabled = true;
  parts_.steering.set_blocks({go.blocked_queries().begin(), go.blocked_queries().end()});
  for (const RoutePtr& route : std::exchange(changed_routes_, {})) {
    const bool removed = parts_.config->find_entry(route->database->name) == nullptr;
    if (removed) parts_.workers.disconnect_clients(route->database->name, "database removed");
    parts_.supervisor.reconnect(route, removed ? "database removed" : kConfigurationChanged);
  }
  parts_.supervisor.follow({.opens_servers = true, .paused = go.paused()});
  routes_.clear();
  if (listening_changed_)
    log_warning("the listening sockets stay as they were; changing them takes a restart");
  process_.on_committed(std::move(listening_));
}

void Takeover::give_up(const std::string& reason) {
  OutgoingFrame frame(*link_);
  frame->set_refusal(reason);
  frame.send();
  on_link_ended(reason);
}

// Whatever has not arrived by now never will.
void Takeover::on_link_ended(std::string_view reason) {
  const std::string why(reason);
  link_.reset();
  if (stage_ >= Stage::CatchingUp && !clients_.empty()) {
    log_warning("{} clients were lost with the old process: {}", clients_.size(), why);
  }
  while (!clients_.empty()) on_client_closed(clients_.begin()->first);
  while (!servers_.empty()) on_server_closed(servers_.begin()->first);
  std::vector<Fd> none;
  if (expects_listeners_) receive(handover::MovedListeners(), none);
  listening_.clear();
  stage_ < Stage::CatchingUp ? process_.on_result(std::unexpected(why)) : catch_up();
}

// Arrivals

void Takeover::catch_up() {
  if (std::exchange(stage_, Stage::CaughtUp) == Stage::CaughtUp) return;
  parts_.workers.catch_up([this] {
    log_info("took over {} clients and {} servers", outlined_.first, outlined_.second);
    process_.on_result({});
  });
}

Server& Takeover::receive(const handover::MovedServer& moved, std::vector<Fd>& sockets) {
  const auto found = servers_.find(moved.id());
  expect_intact(found != servers_.end());
  Server& server = *found->second;
  parts_.supervisor.receive(server, decode(moved, sockets));
  servers_.erase(found);
  const char* none = nullptr;
  if (moved.retired())
    server.close_reason.compare_exchange_strong(none, "retired before an upgrade");
  return server;
}

void Takeover::receive(const handover::MovedClient& moved, std::vector<Fd>& sockets) {
  const auto found = clients_.find(moved.id());
  expect_intact(found != clients_.end());
  SavedClient saved = decode(moved, sockets, found->second.reported_at_login);
  if (saved.link) {
    const auto server = servers_.find(moved.link().server().id());
    expect_intact(server != servers_.end() && server->second->route == found->second.route);
    saved.link->server = &receive(moved.link().server(), sockets);
  }
  const auto arrive = [](Client& client, SavedClient arrived) {
    client.arrive(std::move(arrived));
  };
  found->second.worker->clients.callback(moved.id(), arrive)(std::move(saved));
  clients_.erase(found);
}

// Each subscriber joins its audience before the listener reads on, so that it misses nothing.
void Takeover::receive(const handover::MovedListeners& moved, std::vector<Fd>& sockets) {
  expect_intact(std::exchange(expects_listeners_, false));
  Listeners& listeners = parts_.listeners;
  std::vector<Listeners::Arrival> arrivals;
  for (const handover::MovedListeners::Listener& saved : moved.listeners()) {
    Listeners::Arrival& arrival = arrivals.emplace_back();
    arrival.id = parts_.ids.next();
    arrival.saved = {.server = &receive(saved.server(), sockets),
                     .deserted = decode(saved.deserted()),
                     .position = saved.position()};
    parts_.supervisor.expect_listener(arrival.saved.server->route);
    for (const handover::MovedListeners::Subscriber& subscriber : saved.subscribers()) {
      const std::vector<std::string> channels = decode(subscriber.channels());
      const auto found = clients_.find(subscriber.client());
      if (found == clients_.end()) {
        std::ranges::copy(channels, std::back_inserter(arrival.saved.deserted));
        continue;
      }
      WorkerParts& parts = *found->second.worker;
      auto& audience = arrival.audiences[parts.worker.index()];
      if (!audience) audience = std::make_shared<Audience>(parts.audiences, arrival.id);
      parts.clients.callback(found->first, [audience, channels](Client& client) {
        client.subscription().join(audience, channels);
      })();
      arrival.saved.subscribers[found->first] = channels;
      arrival.served.push_back(found->second.route);
    }
  }
  listeners.loop().post([&listeners, arrivals = std::move(arrivals)]() mutable {
    listeners.take_over(std::move(arrivals));
  });
}

// As with an event of this process's own clients: the newest process knows every client, and passes
// a signal back if it must.
void Takeover::receive(const handover::SqlEvent& saved) {
  auto event = decode(saved);
  if (!event) return;
  RoutePtr route = decode(saved.route(), parts_.directory);
  Successor* next = process_.next_process();
  if (next == nullptr || !std::holds_alternative<event::Signal>(*event))
    parts_.events.act_on(*event, route, *parts_.config);
  if (next != nullptr) next->forward(std::move(*event), std::move(route));
}

void Takeover::on_client_closed(std::uint64_t id) {
  const auto expected = clients_.extract(id);
  if (expected)
    expected.mapped().worker->clients.callback(id,
                                               [](Client& client) { client.never_arrives(); })();
}

void Takeover::on_server_closed(std::uint64_t id) {
  if (const auto expected = servers_.extract(id)) parts_.supervisor.give_up_on(*expected.mapped());
}

void Takeover::cancel(std::uint64_t client) {
  parts_.loop.post([this, client] {
    if (!link_) return;
    OutgoingFrame frame(*link_);
    frame->set_cancel(client);
    frame.send();
  });
}

void Takeover::disconnect(std::uint64_t client, Refusal refusal) {
  parts_.loop.post([this, client, refusal = std::move(refusal)] {
    if (!link_) return;
    OutgoingFrame frame(*link_);
    frame->mutable_disconnect()->set_client(client);
    encode(refusal, *frame->mutable_disconnect()->mutable_refusal());
    frame.send();
  });
}

}  // namespace cistern
