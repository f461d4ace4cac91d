#include "pooler/upgrade/session_records.h"

#include <algorithm>

#include "pooler/base/overloaded.h"

namespace cistern {
namespace {

void encode_socket(LooseSocket socket, std::string unread, bool is_server, handover::Socket& to,
                   OutgoingFrame& frame) {
  to.set_descriptor_place(frame.attach(frame.link.prepare(socket, is_server)));
  to.set_unsent(socket.sealed + socket.unsent);
  to.set_unread(std::move(unread));
}

LooseSocket decode_socket(const handover::Socket& from, std::vector<Fd>& sockets) {
  return {.fd = take_socket(sockets, from.descriptor_place()), .unsent = from.unsent()};
}

// In the order of their making, which their new ids keep.
void encode_statements(const ClientSession& session, handover::ClientSession& to) {
  std::map<std::uint64_t, std::pair<const std::string*, const Statement*>> by_id;
  for (const auto& [name, statement] : session.statements)
    by_id[statement->id] = {&name, statement.get()};
  for (const auto& entry : by_id) {
    const auto [name, statement] = entry.second;
    handover::Statement& saved = *to.add_statements();
    saved.set_name(*name);
    saved.set_definition(*statement->definition);
    saved.set_resolved_types(statement->resolved_types);
    saved.set_parameters_hash(statement->shape.parameters);
    saved.set_columns_hash(statement->shape.columns);
    saved.set_returns_rows(statement->shape.returns_rows);
    saved.set_source(statement->source);
    saved.set_skipped(statement->skipped);
  }
}

void decode_statements(const handover::ClientSession& from, ClientSession& session) {
  for (const handover::Statement& saved : from.statements()) {
    auto statement = std::make_shared<Statement>(saved.definition());
    statement->resolved_types = saved.resolved_types();
    statement->shape = {saved.parameters_hash(), saved.columns_hash(), saved.returns_rows()};
    statement->source = saved.source();
    statement->skipped = saved.skipped();
    // The dialect may have been another when it was prepared.
    scan_for(session, sql_of(saved.definition()), statement->effects, true);
    session.statement_bytes += statement->bytes();
    expect_intact(session.statements.emplace(saved.name(), std::move(statement)).second);
  }
}

void encode_session(const ClientSession& session, handover::ClientSession& to) {
  encode(session.startup, *to.mutable_startup());
  encode(session.settings, *to.mutable_settings());
  if (*session.reported != *session.reported_at_login)
    encode(*session.reported, *to.mutable_reported());
  encode_statements(session, to);
  to.set_unnamed(session.unnamed);
  encode(session.channels, *to.mutable_channels());
  to.set_sequence_server(session.sequence_server);
  to.set_awaits_sync(session.awaits_sync);
  to.set_dropping(session.unread);
  if (!session.rare_state) return;
  const RareState& rare = session.rare();
  encode(rare.defined, *to.mutable_defined());
  encode(rare.libraries, *to.mutable_libraries());
  encode(rare.temp_tables, *to.mutable_temp_tables());
  to.set_wants_server(rare.wants_server);
  to.set_opening(rare.opening);
  to.set_loss(encode_enum<handover::ClientSession::Loss>(rare.loss));
  to.set_rereads(rare.rereads);
  if (rare.reverted) encode(*rare.reverted, *to.mutable_reverted());
  if (rare.sequences.last) to.set_lastval(*rare.sequences.last);
  to.mutable_currval()->insert(rare.sequences.current.begin(), rare.sequences.current.end());
}

void decode_session(const handover::ClientSession& from, ClientSession& session) {
  session.startup = decode(from.startup());
  session.settings = decode(from.settings());
  session.reported = from.has_reported() ? std::make_shared<Parameters>(decode(from.reported()))
                                         : session.reported_at_login;
  decode_statements(from, session);
  session.unnamed = from.unnamed();
  session.channels = decode(from.channels());
  session.sequence_server = from.sequence_server();
  session.awaits_sync = from.awaits_sync();
  session.unread = from.dropping();
  if (!from.has_defined()) return;
  RareState& rare = session.change_rare();
  rare.defined = decode(from.defined());
  rare.libraries = decode(from.libraries());
  rare.temp_tables = decode(from.temp_tables());
  rare.wants_server = from.wants_server();
  rare.opening = from.opening();
  rare.loss = decode_enum(from.loss(), Loss::Told);
  rare.rereads = from.rereads();
  if (from.has_reverted()) rare.reverted = std::make_shared<Parameters>(decode(from.reverted()));
  if (from.has_lastval()) rare.sequences.last = from.lastval();
  for (const auto& each : from.currval()) rare.sequences.current[each.first] = each.second;
}

void encode_link(const Link::Rest& link, handover::Link& to) {
  to.set_mode(encode_enum<handover::Link::Mode>(link.mode));
  to.set_tracks(link.tracks);
  to.set_translates(link.translates);
  to.set_status(std::string(1, link.status));
  to.set_transaction_start(encode(link.transaction_start));
  for (std::size_t i = 0; i < kPinNames.size(); ++i) {
    if (!link.pins.has(static_cast<Pin>(i))) continue;
    const Pins::Cause& cause = link.pins.cause(static_cast<Pin>(i));
    handover::Pin& pin = *to.add_pins();
    pin.set_reason(std::string(kPinNames[i]));
    pin.set_since(encode(cause.since));
    pin.set_fingerprint(cause.fingerprint);
    pin.set_function(cause.function);
  }
}

// A reason that this build lacks pins for life.
Link::Rest decode_link(const handover::Link& from) {
  expect_intact(from.status().size() == 1);
  Link::Rest link{.mode = decode_enum(from.mode(), PoolMode::Statement),
                  .tracks = from.tracks(),
                  .translates = from.translates(),
                  .status = from.status()[0],
                  .transaction_start = decode_time(from.transaction_start())};
  for (const handover::Pin& pin : from.pins()) {
    const auto* name = std::ranges::find(kPinNames, pin.reason());
    link.pins.set(name != kPinNames.end() ? static_cast<Pin>(name - kPinNames.begin()) : Pin::Other,
                  {decode_time(pin.since()), pin.fingerprint(), pin.function()});
  }
  return link;
}

void encode_subscription(const SavedSubscription& subscription, handover::Subscription& to) {
  for (const Parcel& parcel : subscription.undelivered) {
    handover::Subscription::Parcel& saved = *to.add_undelivered();
    saved.set_channel(parcel.channel);
    for (const Parcel::Notification& each : parcel.notifications) {
      handover::Subscription::Notification& notification = *saved.add_notifications();
      notification.set_position(each.position);
      notification.set_message(each.message);
    }
  }
  to.set_own_backend(subscription.own.backend);
  to.set_own_login_pid(subscription.own.login_pid);
  to.set_own_from(subscription.own.from);
  to.set_own_until(subscription.own.until);
  if (subscription.lost) encode(*subscription.lost, *to.mutable_lost());
  to.set_confirmed_at(subscription.confirmed_at);
}

SavedSubscription decode_subscription(const handover::Subscription& from) {
  SavedSubscription subscription{
      .own = {from.own_backend(), from.own_login_pid(), from.own_from(), from.own_until()},
      .confirmed_at = from.confirmed_at()};
  for (const handover::Subscription::Parcel& saved : from.undelivered()) {
    Parcel& parcel = subscription.undelivered.emplace_back(Parcel{saved.channel()});
    expect_intact(saved.notifications_size() > 0);
    for (const handover::Subscription::Notification& each : saved.notifications()) {
      std::string_view bytes = each.message();
      const auto message = take_message(bytes);
      expect_intact(message.has_value());
      if (message) parcel.add(each.position(), *message);
    }
  }
  if (from.has_lost()) subscription.lost = decode(from.lost());
  return subscription;
}

}  // namespace

void encode(Server& server, handover::MovedServer& to, OutgoingFrame& frame) {
  SavedServer saved = server.save();
  const ServerSession& session = saved.session;
  to.set_id(server.id);
  encode_socket(std::move(saved.socket), std::move(saved.unread), true, *to.mutable_socket(),
                frame);
  to.set_retired(server.close_reason != nullptr ||
                 (!server.listens && server.route->is_outdated(server.identity.connected_at)));
  to.set_last_request(encode(saved.last_request));
  to.set_idle_since(encode(saved.idle_since));
  to.set_used(saved.used);
  encode(session.settings, *to.mutable_settings());
  encode(session.reported, *to.mutable_reported());
  encode(session.residue.libraries, *to.mutable_libraries());
  encode(session.residue.defined, *to.mutable_defined());
  to.set_used_temp_tables(session.residue.used_temp_tables);
  to.set_type_path(session.residue.types.path);
  to.set_type_role(session.residue.types.role);
  encode(session.temp_tables, *to.mutable_temp_tables());

  std::vector<std::string> names = session.statements.unused_names;
  for (const auto& [key, copy] : session.statements.copies) names.push_back(copy.name);
  for (const auto& literal : session.statements.literals) names.push_back(literal.name);
  for (const std::string_view name : session.statements.kept) names.emplace_back(name);
  std::ranges::sort(names);
  encode(names, *to.mutable_statements());
  to.set_statement_clock(session.statements.clock);

  to.set_last_client(session.last_client);
  to.set_ran_code((session.ran & effect::kRunsCode) != 0 ||
                  session.catalog_epoch != session.pool->knowledge.latest()->epoch);
  to.set_has_plans(session.has_plans);
  to.set_has_sequence_values(session.has_sequence_values);
  to.set_has_sequence_cache(session.has_sequence_cache);
  to.set_sequence_owner(session.sequence_owner);
  to.set_tainted(session.tainted || session.has_link);
}

SavedServer decode(const handover::MovedServer& from, std::vector<Fd>& sockets) {
  SavedServer saved{.socket = decode_socket(from.socket(), sockets),
                    .unread = from.socket().unread(),
                    .last_request = decode_time(from.last_request()),
                    .idle_since = decode_time(from.idle_since()),
                    .used = from.used()};
  ServerSession& session = saved.session;
  session.settings = decode(from.settings());
  session.reported = decode(from.reported());
  session.residue = {decode(from.libraries()),
                     decode(from.defined()),
                     from.used_temp_tables(),
                     {from.type_path(), from.type_role()}};
  session.temp_tables = decode(from.temp_tables());
  session.statements.unused_names = decode(from.statements());
  session.statements.clock = from.statement_clock();
  session.last_client = from.last_client();
  session.reader = ClientSession::kOwn;  // anyone may have read there
  session.ran =
      from.ran_code() ? effect::kOpaque | effect::kFoldsSession | effect::kReachesForeign : 0;
  session.has_plans = session.inherits_plans = from.has_plans();
  session.has_sequence_values = from.has_sequence_values();
  session.has_sequence_cache = from.has_sequence_cache();
  session.sequence_owner = from.sequence_owner();
  session.tainted = from.tainted();
  return saved;
}

void encode(SavedClient client, handover::MovedClient& to, OutgoingFrame& frame) {
  to.set_id(client.session.id);
  encode_socket(std::move(client.socket), std::move(client.unread), false, *to.mutable_socket(),
                frame);
  encode_session(client.session, *to.mutable_session());
  to.set_active_at(encode(client.active_at));
  if (client.waiting_since) to.set_waiting_since(encode(*client.waiting_since));
  to.set_told_of_wait(client.told_of_wait);
  to.set_cancel_next(client.cancel_next);
  to.set_access_checked(client.access_checked);
  to.set_subscribing(client.subscribing);
  if (client.link) encode_link(client.link->rest, *to.mutable_link());
  if (client.subscription) encode_subscription(*client.subscription, *to.mutable_subscription());
}

SavedClient decode(const handover::MovedClient& from, std::vector<Fd>& sockets,
                   const std::shared_ptr<const Parameters>& reported_at_login) {
  expect_intact(!from.has_waiting_since() || (!from.has_link() && !from.subscribing()));
  SavedClient client{.socket = decode_socket(from.socket(), sockets),
                     .unread = from.socket().unread(),
                     .active_at = decode_time(from.active_at()),
                     .told_of_wait = from.told_of_wait(),
                     .cancel_next = from.cancel_next(),
                     .access_checked = from.access_checked(),
                     .subscribing = from.subscribing()};
  client.session.id = from.id();
  client.session.reported_at_login = reported_at_login;
  decode_session(from.session(), client.session);
  if (from.has_waiting_since()) client.waiting_since = decode_time(from.waiting_since());
  if (from.has_link()) client.link = {.rest = decode_link(from.link())};
  if (from.has_subscription()) client.subscription = decode_subscription(from.subscription());
  return client;
}

void encode(Newcomer newcomer, handover::MovedNewcomer& to, OutgoingFrame& frame) {
  encode_socket(std::move(newcomer.socket), std::move(newcomer.unread), false, *to.mutable_socket(),
                frame);
  to.set_peer(newcomer.peer.pack());
  to.set_connected_at(encode(newcomer.connected_at));
  to.set_awaits_proxy_header(newcomer.awaits_proxy_header);
}

Newcomer decode(const handover::MovedNewcomer& from, std::vector<Fd>& sockets) {
  return {decode_socket(from.socket(), sockets), from.socket().unread(),
          decode_address(from.peer()), decode_time(from.connected_at()),
          from.awaits_proxy_header()};
}

void encode(const Event& event, handover::SqlEvent& to) {
  std::visit(Overloaded{
                 [&](const event::CatalogChanged&) { to.set_catalog_changed(true); },
                 [&](const event::AccessChanged&) { to.set_access_changed(true); },
                 [&](const event::Vacate& vacate) { to.set_vacate(vacate.database); },
                 [&](const event::Signal& signal) {
                   signal.terminates ? to.set_terminate_process(signal.pid)
                                     : to.set_cancel_process(signal.pid);
                 },
             },
             event);
}

std::optional<Event> decode(const handover::SqlEvent& from) {
  using Saved = handover::SqlEvent;
  switch (from.kind_case()) {
    case Saved::kCatalogChanged: return event::CatalogChanged{};
    case Saved::kAccessChanged: return event::AccessChanged{};
    case Saved::kVacate: return event::Vacate{from.vacate()};
    case Saved::kCancelProcess: return event::Signal{from.cancel_process(), false};
    case Saved::kTerminateProcess: return event::Signal{from.terminate_process(), true};
    case Saved::KIND_NOT_SET: break;
  }
  return std::nullopt;
}

}  // namespace cistern
