#include "pooler/upgrade/handover.h"

#include "pooler/frontend/client_report.h"
#include "pooler/log/log.h"
#include "pooler/upgrade/host_records.h"
#include "pooler/upgrade/outline_records.h"
#include "pooler/upgrade/session_records.h"

namespace cistern {
namespace {

using namespace std::chrono_literals;

// No client can log in for this long if the new process hangs.
constexpr Duration kNewProcessPatience = 5s;
constexpr Duration kLoginPatience = 3s;
constexpr Duration kDialPatience = 1s;
constexpr Duration kListenerRestPatience = 1s;
constexpr Duration kLookAgain = 1ms;

// What the client is doing that must end before the outline is taken, if anything.
const char* unfinished_work(const Client& client) {
  if (client.is<client_state::AtConsole>()) return "running a console command";
  const auto* logging_in = std::get_if<client_state::LoggingIn>(&client.state());
  return logging_in != nullptr && !logging_in->login->preamble().untouched() ? "logging in"
                                                                             : nullptr;
}

// Or else anyone who can connect could keep an upgrade from happening.
void drop_if_silent(Client& client) {
  const auto* logging_in = std::get_if<client_state::LoggingIn>(&client.state());
  if (logging_in == nullptr || logging_in->login->preamble().untouched() ||
      logging_in->login->busy())
    return;
  client.close("login not finished in time for an upgrade");
}

}  // namespace

Handover::Handover(const UpgradedParts& parts, std::unique_ptr<HandoverLink> link, Process& process)
    : parts_(parts), loop_(parts.loop), process_(process), link_(std::move(link)) {
  link_->start(*this);
  enter(Stage::AwaitsHello, kNewProcessPatience);
  set_alarm(loop_, deadline_);
}

void Handover::enter(Stage stage, Duration patience) {
  stage_ = stage;
  stage_began_at_ = loop_.now();
  deadline_ = expiry(stage_began_at_, patience);
  clear_alarm();
}

void Handover::on_frame(std::string_view bytes, std::vector<Fd> /*sockets*/) {
  handover::Frame frame;
  if (stage_ == Stage::Ended) return;
  const bool parsed = frame.ParseFromArray(bytes.data(), static_cast<int>(bytes.size()));
  if (stage_ == Stage::Moving) {
    if (frame.has_cancel()) cancel(frame.cancel());
    if (!frame.has_disconnect()) return;
    return parts_.workers.ask([id = frame.disconnect().client(),
                               refusal = decode(frame.disconnect().refusal())](WorkerParts& parts) {
      if (Client* client = parts.clients.find(id)) client->refuse(refusal);
    });
  }
  if (parsed && frame.has_refusal()) return give_up(frame.refusal());
  if (parsed && frame.has_hello() && stage_ == Stage::AwaitsHello) return begin(frame.hello());
  if (parsed && frame.has_ready() && stage_ == Stage::AwaitsReady) {
    enter(Stage::AwaitsListeners, kListenerRestPatience);
    return look_at_listeners();
  }
  give_up("the other process does not follow the hand-over protocol");
}

void Handover::on_link_ended(std::string_view reason) {
  link_ended_ = true;
  if (stage_ < Stage::Moving) return give_up(std::string(reason));
  if (stage_ != Stage::Moving) return;
  if (sent_all_) return end({});
  log_error("{}; each connection that is still here is closed when its transaction ends", reason);
}

void Handover::on_alarm() {
  if (stage_ == Stage::Moving) return look_at_progress();
  if (std::string found = obstacle(); !found.empty()) return give_up(std::move(found));
  if (stage_ == Stage::AwaitsLogins) return look_at_logins();
  if (stage_ == Stage::AwaitsDials) return look_at_dials();
  if (stage_ == Stage::AwaitsListeners) return look_at_listeners();
  give_up("the other process did not answer in time");
}

// Preparing

std::string Handover::obstacle() const {
  if (parts_.steering.mode().shutdown != Shutdown::No)
    return "the running process is shutting down";
  return parts_.steering.mode().suspended ? "the running process is suspended" : "";
}

void Handover::begin(unsigned version) {
  if (version != kHandoverVersion) {
    return give_up(
        fmt::format("the running process writes hand-over version {}, and the new one reads "
                    "version {}; restart instead",
                    kHandoverVersion, version));
  }
  enter(Stage::AwaitsLogins, kLoginPatience);
  process_.stop_accepting(lifetime_.guard([this](std::vector<ListeningSocket> sockets) {
    if (stage_ != Stage::AwaitsLogins) return;
    listening_ = std::move(sockets);
    parts_.steering.set_handover(HandoverPhase::Preparing, this);
    on_alarm();
  }));
}

void Handover::look_at_logins() {
  const bool overdue = loop_.now() >= deadline_;
  const bool drops = overdue && !std::exchange(dropped_logins_, true);
  const auto found = std::make_shared<std::string>();
  parts_.workers.ask(
      [found, drops](WorkerParts& parts) {
        parts.clients.for_each([&](Client& client) {
          if (drops) drop_if_silent(client);
          if (const char* work = unfinished_work(client))
            *found = fmt::format("{} is still {}", client.label(), work);
        });
      },
      lifetime_.guard([this, found, overdue, drops] {
        if (stage_ != Stage::AwaitsLogins) return;
        if (found->empty()) {
          parts_.steering.set_opening_servers(false);
          enter(Stage::AwaitsDials, kDialPatience);
          return look_at_dials();
        }
        if (overdue && !drops) return give_up(*found + "; try again later");
        set_alarm(loop_, loop_.now() + (drops ? 100ms : kLookAgain));
      }));
}

void Handover::look_at_dials() {
  for (const RoutePtr& route : parts_.directory.routes()) {
    if (!parts_.supervisor.is_dialling(*route)) continue;
    if (loop_.now() < deadline_) return set_alarm(loop_, loop_.now() + kLookAgain);
    return give_up(fmt::format("{}/{} is still connecting to its server; try again later",
                               route->database->name, route->user->name));
  }
  gather_outline();
}

void Handover::gather_outline() {
  const auto clients = std::make_shared<std::vector<ClientIdentity>>();
  parts_.workers.ask([clients](WorkerParts& parts) {
    parts.clients.for_each([&](const Client& client) {
      if (client.is_closed() || client.is<client_state::LoggingIn>()) return;
      clients->push_back(identify_client(client, parts.worker.environment()));
    });
  });
  parts_.surveyor.take(Survey::kRoutes, lifetime_.guard([this, clients](const Survey& survey) {
    if (stage_ == Stage::AwaitsDials) send_outline(*clients, survey);
  }));
}

void Handover::send_outline(const std::vector<ClientIdentity>& clients, const Survey& survey) {
  const ActiveConfig& config = *parts_.config;
  OutgoingFrame frame(*link_);
  handover::Outline& outline = *frame->mutable_outline();
  outline.set_last_id(parts_.ids.last());
  for (SettingRow& row : show_settings(config.settings))
    (*outline.mutable_settings())[std::string(row.key)] = std::move(row.value);
  for (ListeningSocket& socket : listening_) {
    handover::ListeningSocket& saved = *outline.add_listening();
    saved.set_role(encode_enum<handover::ListeningSocket::Role>(socket.role));
    saved.set_descriptor_place(frame.attach(std::move(socket.fd)));
  }
  encode_hosts(parts_.supervisor.hosts(), outline);
  for (const auto& [host, user] : config.downgrade_guard->protected_logins()) {
    handover::ProtectedLogin& saved = *outline.add_protected_logins();
    saved.set_host(host);
    saved.set_user(user);
  }
  totals_.write(survey, *outline.mutable_totals());

  OutlineWriter writer(outline);
  std::size_t with_tls = 0;
  for (const RoutePtr& route : parts_.directory.routes()) writer.add(*route, config);
  for (const ClientIdentity& client : clients) {
    writer.add(client);
    with_tls += client.tls ? 1 : 0;
  }
  for (const ServerOutline& server :
       parts_.supervisor.outline([this](std::uint64_t id) { report_closed(id, true); })) {
    writer.add(server);
    with_tls += server.identity.tls.empty() ? 0 : 1;
  }
  if (!link_->has_descriptors(2 * with_tls)) {
    return give_up(
        "the running process lacks two descriptors for each TLS connection; raise its ulimit -n");
  }
  frame.send();
  enter(Stage::AwaitsReady, kNewProcessPatience);
  set_alarm(loop_, deadline_);
}

// The listeners move together, and their subscribers only after them. So past the commit, one whose
// host does not answer would hold up those of every database.
void Handover::look_at_listeners() {
  const bool overdue = loop_.now() >= deadline_;
  auto done = loop_.callback(lifetime_.guard([this, overdue](const RoutePtr& busy) {
    if (stage_ != Stage::AwaitsListeners) return;
    if (!busy) return commit();
    if (!overdue) return set_alarm(loop_, loop_.now() + kLookAgain);
    give_up(fmt::format("the listening connection of {}/{} awaits its server; try again later",
                        busy->database->name, busy->user->name));
  }));
  parts_.listeners.loop().post([&listeners = parts_.listeners, done = std::move(done)]() mutable {
    done(listeners.hold());
  });
}

void Handover::give_up(std::string reason) {
  OutgoingFrame frame(*link_);
  frame->set_refusal(reason);
  frame.send();
  link_->end_output();
  parts_.supervisor.outline(nullptr);
  parts_.listeners.loop().post([&listeners = parts_.listeners] { listeners.release(); });
  parts_.steering.set_opening_servers(true);
  parts_.steering.set_handover(HandoverPhase::None, nullptr);
  end(std::unexpected(std::move(reason)));
}

// No worker refers to this by the time that they have all answered.
void Handover::end(std::expected<void, std::string> result) {
  enter(Stage::Ended, {});
  parts_.workers.ask(
      [](WorkerParts& parts) { parts.host.successor = nullptr; },
      [&process = process_, result = std::move(result)] { process.on_ended(result); });
}

// Moving

void Handover::commit() {
  if (std::string found = obstacle(); !found.empty()) return give_up(std::move(found));
  enter(Stage::Moving, {});
  OutgoingFrame frame(*link_);
  handover::Go& go = *frame->mutable_go();
  go.set_paused(parts_.steering.paused());
  go.mutable_blocked_queries()->Add(parts_.steering.blocks().begin(),
                                    parts_.steering.blocks().end());
  for (const auto& database : parts_.directory.databases()) {
    if (*database->paused) go.add_paused_databases(database->name);
    if (database->disabled) go.add_disabled_databases(database->name);
  }
  frame.send();
  for (const auto& [id, is_server] : std::exchange(closed_early_, {})) report_closed(id, is_server);

  parts_.supervisor.hand_over([this](Server& server) {
    OutgoingFrame moved(*link_);
    encode(*parts_.supervisor.disown(server), *moved->mutable_server(), moved);
    moved.send();
  });
  parts_.steering.set_handover(HandoverPhase::Moving, this);
  Listeners& listeners = parts_.listeners;
  listeners.loop().post(
      [&listeners, done = loop_.callback(std::bind_front(&Handover::send_listeners, this))] {
        listeners.hand_over(done);
      });
  process_.on_committed();
}

void Handover::send_listeners(const std::vector<SavedListener>& listeners) {
  OutgoingFrame frame(*link_);
  handover::MovedListeners& all = *frame->mutable_listeners();
  for (const SavedListener& listener : listeners) {
    handover::MovedListeners::Listener& saved = *all.add_listeners();
    encode(*parts_.supervisor.disown(*listener.server), *saved.mutable_server(), frame);
    for (const auto& [client, channels] : listener.subscribers) {
      handover::MovedListeners::Subscriber& subscriber = *saved.add_subscribers();
      subscriber.set_client(client);
      encode(channels, *subscriber.mutable_channels());
    }
    encode(listener.deserted, *saved.mutable_deserted());
    saved.set_position(listener.position);
  }
  frame.send();

  // A subscriber takes along all that its listener heard here.
  parts_.workers.ask(
      [](WorkerParts& parts) {
        parts.audiences.sort_all();
        parts.host.listeners_have_left = true;
        parts.clients.for_each([](Client& client) { client.advance(); });
      },
      [this] { report_when_caught_up(); });
}

void Handover::report_when_caught_up() {
  const auto leaving = std::make_shared<bool>(false);
  parts_.workers.ask(
      [leaving](WorkerParts& parts) {
        parts.clients.for_each([&](const Client& client) { *leaving |= client.is<Leaving>(); });
      },
      [this, leaving] {
        if (*leaving) return report_when_caught_up();
        OutgoingFrame frame(*link_);
        frame->set_caught_up(true);
        frame.send();
        process_.on_caught_up(elapsed(stage_began_at_, loop_.now()));
        look_at_progress();
      });
}

void Handover::take(SavedClient client) {
  loop_.post([this, client = std::move(client)]() mutable {
    OutgoingFrame frame(*link_);
    handover::MovedClient& moved = *frame->mutable_client();
    if (client.link)
      encode(*parts_.supervisor.disown(*client.link->server),
             *moved.mutable_link()->mutable_server(), frame);
    encode(std::move(client), moved, frame);
    frame.send();
  });
}

void Handover::take(Newcomer newcomer) {
  loop_.post([this, newcomer = std::move(newcomer)]() mutable {
    OutgoingFrame frame(*link_);
    encode(std::move(newcomer), *frame->mutable_newcomer(), frame);
    frame.send();
  });
}

void Handover::on_closed(std::uint64_t client) {
  loop_.post([this, client] { report_closed(client, false); });
}

void Handover::report_closed(std::uint64_t id, bool is_server) {
  if (stage_ != Stage::Moving) return closed_early_.push_back({id, is_server});
  OutgoingFrame frame(*link_);
  is_server ? frame->set_server_closed(id) : frame->set_client_closed(id);
  frame.send();
}

void Handover::forward(Event event, RoutePtr route) {
  loop_.post([this, event = std::move(event), route = std::move(route)] {
    OutgoingFrame frame(*link_);
    encode(*route, *frame->mutable_event()->mutable_route());
    encode(event, *frame->mutable_event());
    frame.send();
  });
}

// One that is on its way gets no answer: the new process cancels it when it arrives.
void Handover::cancel(std::uint64_t client) {
  const auto answer = loop_.callback(lifetime_.guard([this, client] {
    OutgoingFrame frame(*link_);
    frame->set_cancel_done(client);
    if (!sent_all_) frame.send();
  }));
  parts_.workers.ask([client, answer](WorkerParts& parts) {
    Client* found = parts.clients.find(client);
    if (found == nullptr || found->is_closed() || found->is<Leaving>()) return;
    found->cancel({nullptr, [done = answer](void*) mutable { done(); }});
  });
}

void Handover::look_at_progress() {
  constexpr Duration kPeriod = 20ms;
  const bool finished = parts_.workers.connections() == 0 &&
                        parts_.supervisor.count_servers({}) == 0 && !process_.has_predecessor();
  if (!finished && loop_.now() < totals_due_) return set_alarm(loop_, loop_.now() + kPeriod);
  totals_due_ = loop_.now() + 1s;
  parts_.surveyor.take(Survey::kRoutes, [this, finished, kPeriod](const Survey& survey) {
    OutgoingFrame frame(*link_);
    totals_.write(survey, *frame->mutable_totals());
    frame.send();
    if (!finished) return set_alarm(loop_, loop_.now() + kPeriod);
    // The other side ends the link when it has read everything.
    sent_all_ = true;
    link_->end_output();
    if (link_ended_) end({});
  });
}

}  // namespace cistern
