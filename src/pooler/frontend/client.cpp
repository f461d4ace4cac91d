#include "pooler/frontend/client.h"

#include "pooler/backend/access.h"
#include "pooler/backend/catalog_reader.h"
#include "pooler/backend/reports.h"
#include "pooler/backend/server_loss.h"
#include "pooler/backend/shared_pipelines.h"
#include "pooler/base/overloaded.h"
#include "pooler/frontend/after_loss.h"
#include "pooler/frontend/client_table.h"
#include "pooler/frontend/console_port.h"
#include "pooler/frontend/read_router.h"
#include "pooler/frontend/sql_events.h"
#include "pooler/log/log.h"
#include "pooler/routing/read_choice.h"
#include "pooler/routing/router.h"
#include "pooler/session/intake.h"
#include "pooler/session/lost_transaction.h"

namespace cistern {

using namespace client_state;

namespace {

bool cancel_must_wait(const Linked& linked) {
  return linked.lease.link().cancel_must_wait() || (linked.request && linked.request->visit.ticket);
}

const char* loss_of(const Server& server) {
  const char* cut_reason = server.cut_reason;
  return cut_reason != nullptr ? cut_reason : "server conn crashed?";
}

}  // namespace

Client::Client(ClientHost& host, std::uint64_t id, Newcomer newcomer)
    : Transport(Fd(), newcomer.peer),
      host_(host),
      connected_at_(newcomer.connected_at),
      active_at_(connected_at_) {
  session_.id = id;
  put_socket(std::move(newcomer.socket));
  in.append(newcomer.unread);
  state_.emplace<LoggingIn>(std::make_unique<Login>(id, connected_at_, *this, host.lender,
                                                    host.cancels, newcomer.awaits_proxy_header));
  attach(host.worker.loop());
}

const Membership& Client::membership() const {
  const auto* logging_in = std::get_if<LoggingIn>(&state_);
  return logging_in != nullptr ? logging_in->login->membership() : membership_;
}

std::string Client::label() const {
  if (const auto* logging_in = std::get_if<LoggingIn>(&state_)) return logging_in->login->label();
  if (!membership_.route()) return client_label(id(), {}, {}, peer);
  return client_label(id(), membership_.route()->database->name, membership_.user()->name, peer);
}

Client::Extras& Client::extras() {
  if (!extras_) extras_ = std::make_unique<Extras>();
  return *extras_;
}

Subscription& Client::subscription() {
  if (!extras().subscription) {
    extras_->subscription = std::make_shared<Subscription>(
        host_.worker, host_.audiences, host_.listeners,
        Subscription::Client{membership_.route(), session_, *this, [this] { advance(); }});
  }
  return *extras_->subscription;
}

Lease* Client::lease() {
  if (auto* linked = std::get_if<Linked>(&state_)) return &linked->lease;
  auto* subscribing = std::get_if<Subscribing>(&state_);
  return subscribing != nullptr && subscribing->lease ? &subscribing->lease : nullptr;
}

PendingRequest* Client::linked_request() {
  auto* linked = std::get_if<Linked>(&state_);
  return linked != nullptr ? linked->request.get() : nullptr;
}

const Server* Client::server() const {
  if (const auto* linked = std::get_if<Linked>(&state_)) return &*linked->lease;
  const auto* subscribing = std::get_if<Subscribing>(&state_);
  return subscribing != nullptr && subscribing->lease ? &*subscribing->lease : nullptr;
}

// Whether the server may be neither used nor released just now.
bool Client::holds_back(const Lease& lease) const {
  return lease->cancelling() || lease.link().said_fatal() ||
         (subscribed() != nullptr && subscribed()->holds_server());
}

bool Client::between_transactions() const {
  const auto* linked = std::get_if<Linked>(&state_);
  return linked != nullptr ? linked->lease.link().between_transactions()
                           : (is<Idle>() && session_.rare().opening.empty()) || is<Subscribing>();
}

void Client::reconfigure() {
  if (is_closed()) return;
  if (const RoutePtr& route = membership_.route(); route && !is_console()) {
    host_.catalogs.ensure(route);
    if (extras_) extras_->own_limits.reset();
    const Config& config = *host_.worker.config();
    if (const std::string& user = membership_.user()->name;
        user != route->user->name && config.find_user(user)) {
      extras().own_limits = resolve_pool_settings(
          config, config.find_database(route->database->name).value_or(DatabaseConfig{}), user);
    }
  }
  set_alarm(host_.worker.loop(), deadline().when);
}

// Requests

void Client::on_data(std::string_view bytes) {
  if (is_closed()) return;
  active_at_ = host_.worker.now();
  if (membership_.route()) shard().stats[Stat::BytesReceived] += bytes.size();
  in.append(bytes);
  advance();
}

void Client::advance() {
  if (std::exchange(advancing_, true)) return;
  gathering_ = false;
  while (step() || (subscribed() != nullptr && step_subscription())) continue;
  advancing_ = false;
  if (!is_closed() && !is<Leaving>() && !is<Arriving>()) update_flow();
}

bool Client::step() {
  const WorkerMode& mode = host_.worker.mode();
  if (mode.handover == HandoverPhase::Moving && try_to_leave()) return false;
  if (auto* logging_in = std::get_if<LoggingIn>(&state_)) {
    Login& login = *logging_in->login;
    return (mode.handover == HandoverPhase::None || !login.preamble().untouched()) &&
           step_login(login);
  }
  if (mode.suspended && !is_console()) return false;
  if (mode.shutdown == Shutdown::DismissClients && in.empty() && !is_console() &&
      !is<Subscribing>() && between_transactions()) {
    refuse(Refusal{"57P01", "terminating connection because the pooler is shutting down"});
    return false;
  }
  if (auto* linked = std::get_if<Linked>(&state_)) return step_linked(*linked);
  if (is<Subscribing>()) return lease() != nullptr && settle_link();
  if (!is<Idle>() || in.empty() || (congested() && !gone_)) return false;
  return is_console() ? mode.handover == HandoverPhase::None && step_console() : step_idle();
}

bool Client::step_login(Login& login) {
  auto result = login.advance();
  if (!result) return false;
  if (*result) {
    begin_session(std::move(**result));
    return true;
  }
  const auto& [refusal, reason, is_failure] = result->error();
  shut(reason.empty() && refusal ? refusal->message : reason, refusal, is_failure);
  return false;
}

void Client::begin_session(LoggedIn logged_in) {
  Welcome& welcome = logged_in.welcome;
  state_.emplace<Idle>();
  membership_ = std::move(logged_in.membership);
  access_checked_ = welcome.access_checked;
  session_.tls = tls() != nullptr;
  session_.settings = session_.startup = std::move(welcome.settings);
  session_.reported = session_.reported_at_login = std::move(welcome.reported);
  key_ = host_.clients.issue_key(*this, logged_in.takes_long_key);
  register_process();

  session_.reported->for_each(
      [&](auto name, auto value) { write_parameter_status(out(), name, value); });
  if (!is_console()) describe_pooler(shard().rules, out());
  Writer(out(), backend::kBackendKeyData).bytes(key_.bytes());
  const std::string& message = host_.worker.settings().login_notify_message;
  if (!message.empty()) write_notice(out(), message);
  write_ready(out(), 'I');
  ++shard().stats[Stat::ClientLogins];
  if (welcome.server) {
    ++shard().stats[Stat::ServerAssignments];
    link(std::move(welcome.server), nullptr);
  }
  reconfigure();
}

void Client::register_process() {
  if (is_console() || membership_.replication != Replication::None) return;
  Route& route = *membership_.route();
  session_.pid = key_.pid();
  route.context.processes.add(
      session_.pid, {.key_index = key_.index(),
                     .cluster = shard().cluster,
                     .user = {route.user, &route.user->name},
                     .worker = host_.worker.index(),
                     .superuser = session_.reported_at_login->find("is_superuser") == "on"});
}

// Acts on any other need.
bool Client::needs_server(const Intake& intake) {
  in.consume(intake.used);
  if (in.empty()) cancel_next_ = false;
  if (intake.need == Intake::Need::Close)
    intake.refusal ? refuse(*intake.refusal) : close("client close request");
  return intake.need == Intake::Need::Server;
}

// A request flows one way from here: its facts, its path, a lease, and the link.
bool Client::step_idle() {
  Route::Shard& mine = shard();
  if (!needs_server(take_in(session_, in.view(), mine.rules, out()))) return false;
  if (cancel_next_) {
    cancel_buffered_request();
    return true;
  }
  if (RareState* rare = session_.rare_state.get()) {
    rare->rereads = false;
    if (rare->loss != Loss::None &&
        answer_in_lost_transaction(session_, in.view(), mine.rules, out()))
      return true;
  }
  if (host_.gate.turns_away(asker())) return true;
  if (routes_reads(mine) && refuse_bad_choice(session_, in.view(), mine.rules, out())) return true;

  PendingRequest::Ptr request = PendingRequest::make(host_.worker.now());
  Attempt& attempt = request->attempt;
  if (mine.rules.mode != PoolMode::Session && mine.rules.tracking && session_.channels.empty() &&
      session_.rare().opening.empty()) {
    if (!attempt.begin(session_, in.view()) && routes_reads(mine) && gathers_batch()) return false;
  }
  request->facts.analyse(
      session_, mine.rules, attempt.holds() ? attempt.requests() : in.view(),
      access_checked_ && shares_pipelines(mine) && host_.gate.may_share(asker()));
  request->unsent = true;
  if (!routes_reads(mine)) return dispatch(std::move(request));
  if (!access_checked_) {
    host_.reads.count_on_writer(*membership_.route(), WriterReason::SessionState);
  } else if (host_.reads.send_to_gate(*this, session_, membership_.route(), *request)) {
    state_.emplace<AtGate>(std::move(request));
    return false;
  }
  return dispatch(std::move(request));
}

bool Client::dispatch(PendingRequest::Ptr request) {
  const RoutePtr& route = membership_.route();
  if (const auto& read = request->facts.short_read) {
    Route::Shard& mine = shard();
    route->context.knowledge.refresh(mine.knowledge, host_.worker.now());
    if (const auto kind =
            read->kind(request->facts.effects(), *mine.knowledge, session_, mine.rules)) {
      if (read->bytes.size() == in.size())
        request->trial = SharedPipelines::history_key(*route, *read);
      const Sharable sharable{session_, *read, *kind, request->facts.effects().mentions,
                              *mine.knowledge};
      if (auto ticket = host_.pipelines.join(*this, route, request->visit.pass, sharable)) {
        state_.emplace<Sharing>(std::move(*ticket), std::move(request));
        return false;
      }
    }
  }
  wait_for_server(std::move(request));
  return !is<Waiting>();
}

bool Client::step_console() {
  if (!needs_server(take_in_at_console(in.view()))) return false;
  const Message query = *peek_message(in.view());
  ++shard().stats[Stat::Queries];
  ++shard().stats[Stat::Transactions];
  state_.emplace<AtConsole>();
  auto reply = host_.clients.callback(id(), [](Client& client, const std::string& messages) {
    if (!client.is<AtConsole>()) return;
    client.out().append(messages);
    client.state_.emplace<Idle>();
    client.advance();
  });
  host_.console.run({id(), membership_.user()->name, membership_.console == ConsoleRole::Owner,
                     std::string(Reader(query.body()).text()), std::move(reply)});
  in.consume(query.size);
  return false;
}

void Client::on_shared_reply(std::size_t request_size, std::string_view replies) {
  if (PendingRequest::Ptr& request = std::get<Sharing>(state_).request;
      request->visit.pass.standby) {
    if (const auto error = first_error(replies);
        error && is_standbys_fault(error->code, request->visit.batch)) {
      turn_to_writer(std::move(request), WriterReason::StandbyFailed);
      return advance();
    }
    host_.reads.count_on_standby(*membership_.route(), request->visit);
  }
  note_short_read(session_, in.view(), replies);
  if (session_.tls) ++shard().stats[Stat::TlsQueries];
  in.consume(request_size);
  out().append(replies);
  write_ready(out(), 'I');
  active_at_ = host_.worker.now();
  state_.emplace<Idle>();
  advance();
}

void Client::on_recalled() {
  wait_for_server(std::move(std::get<Sharing>(state_).request));
  advance();
}

// Standbys

void Client::on_pass(std::expected<StandbyPass, WriterReason> pass) {
  if (PendingRequest* request = linked_request()) {
    request->visit.ticket.reset();
    request->visit.running = pass && has_replayed(**lease(), pass->position);
    if (!request->visit.running) leave_standby(pass ? WriterReason::Behind : pass.error());
    return advance();
  }
  PendingRequest::Ptr request = std::move(std::get<AtGate>(state_).request);
  StandbyVisit& visit = request->visit;
  visit.end();
  pass ? void(visit.pass = std::move(*pass))
       : host_.reads.count_on_writer(*membership_.route(), pass.error());
  visit.deadline = host_.worker.now() + host_.worker.settings().max_standby_wait;
  dispatch(std::move(request));
  advance();
}

bool Client::gathers_batch() {
  const Duration patience = Attempt::patience_for(in.view());
  gathering_ = elapsed(active_at_, host_.worker.now()) < patience;
  return gathering_;
}

// Between two batches of a transaction.
bool Client::step_on_standby(PendingRequest& request) {
  if (request.visit.ticket || lease()->link().running() || holds_back(*lease()))
    return settle_link();
  if (!request.visit.transaction.is_open()) return settle_link();
  if (gathers_batch()) return false;
  const auto stays = host_.worker.mode().handover == HandoverPhase::Moving
                         ? std::unexpected(WriterReason::Transaction)
                         : host_.reads.continue_transaction(*this, session_, membership_.route(),
                                                            in.view(), request);
  if (!stays) leave_standby(stays.error());
  if (stays && request.attempt.holds()) lease()->link().set_output(request.attempt.replies());
  return !stays || request.visit.running;
}

// Its transaction, if it has one, begins again on the writer with its next request.
void Client::leave_standby(WriterReason reason) {
  Linked& linked = std::get<Linked>(state_);
  PendingRequest::Ptr request = std::move(linked.request);
  const bool reruns = request->attempt.holds();
  if (reruns) request->attempt.rewind(session_, in);
  cancel_next_ |= reruns && (linked.lease->cancelling() || !linked.early_cancels.empty());
  request->visit.transaction.hand_to(session_);
  leave_standby_server(take_lease());
  if (reruns && !cancel_next_ && session_.rare().opening.empty())
    return turn_to_writer(std::move(request), reason);
  host_.reads.count_on_writer(*membership_.route(), reason);
}

void Client::turn_to_writer(PendingRequest::Ptr request, WriterReason reason) {
  host_.reads.count_on_writer(*membership_.route(), reason);
  state_.emplace<Idle>();
  request->visit.end();
  request->trial = 0;
  wait_for_server(std::move(request));
}

// Servers

void Client::wait_for_server(PendingRequest::Ptr request, bool urgent) {
  const GroupSpec group = host_.gate.admit(asker(), *request);
  Route& source = request->visit.pass.standby ? *request->visit.pass.standby : *membership_.route();
  ServerRequest& place =
      state_.emplace<Waiting>(source, static_cast<Borrower&>(*this), std::move(request)).place;
  place.listens = !session_.channels.empty();
  const auto& needs = session_.rare().needs;
  if (needs) place.require(*needs);
  host_.lender.borrow(place, {session_.wants_server, session_.settings.hash(), &group},
                      urgent || needs);
}

void Client::on_no_server(const Refusal& refusal) {
  auto* waiting = std::get_if<Waiting>(&state_);
  if (waiting == nullptr || !waiting->request->visit.pass.standby) return refuse(refusal);
  turn_to_writer(std::move(waiting->request), WriterReason::NoStandby);
  advance();
}

void Client::on_server(Lease lease) {
  host_.gate.on_served(std::get<Waiting>(state_));
  PendingRequest::Ptr request = std::move(std::get<Waiting>(state_).request);
  const Route& route = *membership_.route();
  if (lease->session.on_standby && !answers_alike(*lease, route)) {
    route.likeness == 0 ? lease.put_back() : lease.close("its defaults differ from the writer's");
    turn_to_writer(std::move(request), WriterReason::NoStandby);
    return advance();
  }
  if (!has_replayed(*lease, request->visit.pass.position)) {
    lease.put_back();
    if (++request->visit.misses > ReadRouter::kMostMisses) {
      turn_to_writer(std::move(request), WriterReason::Behind);
      return advance();
    }
    PendingRequest& at_gate = *state_.emplace<AtGate>(std::move(request)).request;
    return host_.reads.return_to_gate(*this, membership_.route(), at_gate);
  }
  if (!access_checked_ &&
      (needs_access_check(host_.worker, route, connected_at_) || route.access().denial)) {
    return check_access_on(std::move(lease), std::move(request));
  }
  access_checked_ = true;
  Stats& stats = shard().stats;
  ++stats[Stat::ServerAssignments];
  stats.observe(Stat::WaitTime, elapsed(request->since, host_.worker.now()));
  link(std::move(lease), std::move(request));
  advance();
}

// The client queues again at the front, as the check may have the server replaced.
void Client::check_access_on(Lease lease, PendingRequest::Ptr request) {
  auto resume = state_.emplace<CheckingAccess>(std::move(request)).lifetime.guard([this] {
    access_checked_ = true;
    if (const auto denial = membership_.route()->access().denial) return refuse(*denial);
    wait_for_server(std::move(std::get<CheckingAccess>(state_).request), true);
    advance();
  });
  if (needs_access_check(host_.worker, *membership_.route(), connected_at_)) {
    return check_access(std::move(lease), std::move(resume));
  }
  lease.put_back();
  resume();
}

void Client::link(Lease lease, PendingRequest::Ptr request) {
  CHECK(lease->route->home_id == membership_.route()->id);
  Route::Shard& mine = shard();
  if (debug_logging()) log_debug("{} linked to {}", label(), lease->label());
  if (subscribed() != nullptr) subscribed()->begin_link(*lease);
  lease->used = true;
  if (request) request->visit.running = lease->session.on_standby;
  lease->link_to(
      *this, session_, request && request->attempt.holds() ? request->attempt.replies() : out(),
      membership_.replication == Replication::None ? mine.rules : own_rules(), mine.stats);
  lease->begin_metering(session_, mine.rules, request ? request->since : kNever);
  may_outlive_ = lease.link().withhold_fatal();
  state_.emplace<Linked>(std::move(lease), std::move(request));
}

bool Client::step_linked(Linked& linked) {
  Server& server = *linked.lease;
  Link& link = server.link();
  PendingRequest* const request = linked.request.get();
  if (linked.lost) return false;
  if (request != nullptr && request->visit.is_between_batches()) return step_on_standby(*request);
  // In a live upgrade a pipeline goes one batch at a time, so that it comes to rest.
  const bool by_batch = host_.worker.mode().handover == HandoverPhase::Moving &&
                        membership_.replication == Replication::None;
  linked.batch_sent &= link.running() && !link.copying_in();
  if (in.empty() || server.congested() || holds_back(linked.lease) || linked.batch_sent)
    return settle_link();

  if (cancel_next_ && link.at_rest()) cancel_buffered_request();
  const std::size_t batch =
      by_batch ? first_batch_size(in.view(), session_.unread + link.streaming()) : 0;
  const bool analysed = linked.request && std::exchange(linked.request->unsent, false);
  // A standby gets only what has been found fit for it.
  const std::size_t most = server.session.on_standby ? request->attempt.unsent()
                           : batch > 0               ? batch
                                                     : in.size();
  const std::size_t used = link.from_client(in.view().substr(0, most), host_.worker.now(),
                                            analysed ? linked.request->facts.scan() : nullptr);
  in.consume(used);
  if (request != nullptr) request->attempt.note_sent(used);
  if (used > 0) server.last_request = host_.worker.now();
  // Or it would be left for a later request.
  if (used > 0 && std::exchange(cancel_next_, false)) cancel(nullptr);
  if (link.reached_goodbye() && (!link.running() || link.copying_in())) {
    close("client close request");
    return false;
  }
  const bool sent_batch = linked.batch_sent = batch > 0 && used == batch;
  return settle_link() || (sent_batch && !is_closed());
}

void Client::on_replies() {
  active_at_ = host_.worker.now();
  if (!on_standby()) host_.worker.directory().note_write(host_.worker.index());
  // The server goes to the next waiter before this client's next request is looked at.
  const bool was_advancing = std::exchange(advancing_, true);
  settle_link();
  advancing_ = was_advancing;
  advance();
}

void Client::show_replies() {
  PendingRequest* request = linked_request();
  if (request == nullptr || !request->attempt.holds()) return;
  request->attempt.show(out());
  lease()->link().set_output(out());
}

// Shows the replies that have been held, or drops those of a standby that has failed. Returns
// whether the link has ended.
bool Client::follow_attempt(Linked& linked) {
  const Link& link = linked.lease.link();
  Attempt& attempt = linked.request->attempt;
  StandbyVisit& visit = linked.request->visit;
  if (link.said_fatal() || link.broken() || visit.is_between_batches()) return false;
  const bool ended = attempt.unsent() == 0 && !link.running();
  if (visit.running && is_standbys_fault(attempt.error(), visit.batch)) {
    if (ended) leave_standby(WriterReason::StandbyFailed);
    return ended;
  }
  if (ended || (attempt.holds() && attempt.is_overdue())) show_replies();
  if (ended && std::exchange(visit.running, false)) {
    visit.transaction.note(visit.batch, link.status());
    host_.reads.count_on_standby(*membership_.route(), visit);
  }
  return false;
}

// Returns whether the link has ended.
bool Client::settle_link() {
  using enum Link::Result::Kind;
  Lease& held = *lease();
  Link& link = held.link();
  auto* const linked = std::get_if<Linked>(&state_);
  if (linked != nullptr && linked->lost) return false;
  if (linked != nullptr && linked->request && follow_attempt(*linked)) return true;
  if (linked != nullptr && !linked->early_cancels.empty() && !cancel_must_wait(*linked)) {
    for (CancelReceipt& receipt : std::exchange(linked->early_cancels, {}))
      cancel(std::move(receipt));
  }
  if (!link.events().empty()) {
    for (Event& event : std::exchange(link.events(), {})) {
      // The new process knows every client, and will pass a signal back if it must.
      const bool moving = host_.worker.mode().handover == HandoverPhase::Moving;
      if (!moving || !std::holds_alternative<event::Signal>(event)) {
        host_.events.act_on(event, membership_.route(), *host_.worker.config());
      }
      if (moving) host_.successor->forward(std::move(event), membership_.route());
    }
  }

  const Link::Result result = link.settle(holds_back(held) || !held->in_step());
  if (result.kind == Busy) return false;
  if (on_standby() && result.broken() && result.kind != Cancelled &&
      linked->request->attempt.holds()) {
    leave_standby(WriterReason::StandbyFailed);
    return true;
  }
  show_replies();
  if (result.kind == Refused) {
    refuse(*result.refusal);
    return false;
  }
  if (result.broken()) {
    Buffer requests;
    requests.append(result.requests);
    requests.append(in.view());
    in.swap(requests);
    cancel_next_ |= result.kind == Cancelled || held->cancelling();
    take_lease().close(result.kind == Cancelled ? "cancelled while restoring a session"
                                                : kNotRestored);
    return true;
  }
  if (on_standby() && (result.kind == Kept || result.withheld_ready)) {
    if (result.withheld_ready) write_ready(out(), 'I');
    take_lease().close("a read left state on a standby");
    return true;
  }
  if (result.withheld_ready) {
    Lease kept = std::move(held);
    subscription().settle(&*kept);
    state_.emplace<Subscribing>(std::move(kept), host_.worker.now());
    if (holds_back(*lease())) return false;
  }
  result.kind == Kept ? on_server_unwanted() : release_server();
  return result.kind == Free;
}

Lease Client::take_lease() {
  show_replies();
  Lease taken = std::move(*lease());
  if (is<Linked>()) state_.emplace<Idle>();
  if (subscribed() != nullptr) subscribed()->end_link();
  return taken;
}

void Client::release_server() {
  const auto* linked = std::get_if<Linked>(&state_);
  if (linked != nullptr && linked->request && linked->request->trial != 0)
    host_.pipelines.observe(linked->request->trial, linked->request->since, *linked->lease);
  Lease lease = take_lease();
  if (debug_logging()) log_debug("{} released {}", label(), lease->label());
  lease->awaited = session_.wants_server == lease->id;
  const Settings& settings = host_.worker.settings();
  const bool resets = settings.server_reset_query_always && !settings.server_reset_query.empty();
  resets ? reset_server(std::move(lease), settings.server_reset_query) : lease.release();
}

void Client::on_server_lost() {
  auto* linked = std::get_if<Linked>(&state_);
  if (linked == nullptr || !may_outlive_ || !may_outlive_server(*linked)) return end_with_server();
  if (std::exchange(linked->lost, true)) return;
  if (linked->request) linked->request->visit.ticket.reset();
  ask_if_host_failed(*linked->lease, linked->lease.link().withheld_fatal(),
                     host_.clients.callback(id(), [](Client& client, bool host_failed) {
                       if (client.is<Linked>())
                         host_failed ? client.on_host_failed() : client.end_with_server();
                     }));
}

void Client::on_host_failed() {
  Linked& linked = std::get<Linked>(state_);
  if (on_standby() &&
      (linked.request->attempt.holds() || linked.request->visit.is_between_batches())) {
    leave_standby(WriterReason::StandbyFailed);
    return advance();
  }
  const bool cancelled = linked.lease->cancelling() || !linked.early_cancels.empty();
  const AfterLoss sequel = recover_from_loss(linked, session_, *this, host_.worker.now());
  if (sequel == AfterLoss::Disconnect) return end_with_server();
  PendingRequest::Ptr request = std::move(linked.request);
  const char* reason = loss_of(*linked.lease);
  log_info("{} outlives its server: {}", label(), reason);
  take_lease().close(reason);
  if (sequel == AfterLoss::Rerun) {
    cancel_next_ |= cancelled;
    request->since = host_.worker.now();
    if (!cancel_next_) wait_for_server(std::move(request), true);
  }
  advance();
}

void Client::end_with_server() {
  Lease lost = take_lease();
  const Link& link = lost.link();
  if (!link.withheld_fatal().empty()) Writer(out(), backend::kError).bytes(link.withheld_fatal());
  const bool told = link.said_fatal() || link.mid_message();
  const char* reason = loss_of(*lost);
  lost.close(reason);
  told ? close(reason) : refuse({std::string(sqlstate::kConnectionFailure), reason});
}

void Client::on_server_unwanted() {
  // A client hears that its transaction is over first.
  const auto* linked = std::get_if<Linked>(&state_);
  if (linked == nullptr) return;
  const Server& server = *linked->lease;
  const char* reason =
      host_.worker.settings().server_fast_close ? server.close_reason.load() : nullptr;
  if (host_.worker.mode().shutdown == Shutdown::WaitForServers && server.pinned())
    reason = "server shutting down";
  if (reason == nullptr || !between_transactions() || holds_back(linked->lease)) return;
  take_lease().close(reason);
  refuse(reason);
}

void Client::describe_link(ConnectionInfo& server) {
  server.link = id();
  server.application_name = session_.settings.find("application_name").value_or("");
}

// Notifications and cancels

bool Client::step_subscription() {
  if (is_closed() || is<Leaving>()) return false;
  const Subscription::Verdict verdict = subscribed()->proceed(between_transactions(), gone_);
  if (verdict.settled) {
    Lease kept = std::move(std::get<Subscribing>(state_).lease);
    kept ? void(state_.emplace<Linked>(std::move(kept))) : void(state_.emplace<Idle>());
    active_at_ = host_.worker.now();
    write_ready(out(), 'I');
  }
  if (verdict.refusal) refuse(*verdict.refusal);
  return verdict.settled;
}

void Client::cancel(CancelReceipt receipt) {
  if (auto* arriving = std::get_if<Arriving>(&state_)) {
    if (arriving->cancels.empty()) arriving->predecessor->cancel(id());
    return arriving->cancels.push_back(std::move(receipt));
  }
  if (is<AtConsole>()) return host_.console.cancel(id());
  const Lease* held = lease();
  if (held != nullptr && held->link().can_cancel()) return (*held)->cancel(std::move(receipt));
  if (auto* linked = std::get_if<Linked>(&state_); linked != nullptr && cancel_must_wait(*linked)) {
    return linked->early_cancels.push_back(std::move(receipt));
  }
  if (is<Subscribing>()) subscribed()->cancel();
  if (is<AtGate>() || is<Waiting>() || is<CheckingAccess>() || is<Sharing>())
    state_.emplace<Idle>();
  if (peek_message(in.view()) && !is_console() &&
      (held == nullptr || !held->link().in_transaction())) {
    cancel_next_ = true;
    advance();
  }
}

void Client::follow_blocks() {
  if (const Server* held = server(); held != nullptr && held->meter().runs_only_blocked())
    return cancel(nullptr);
  if (!is<Waiting>() || !host_.gate.turns_away(asker())) return;
  state_.emplace<Idle>();
  advance();
}

void Client::cancel_buffered_request() {
  cancel_next_ = false;
  fail_first_request(
      session_, in.view(), shard().rules,
      {std::string(sqlstate::kQueryCanceled), "canceling statement due to user request"}, out());
}

// Flow and time

// Sends what is written, stops each side's reading while the other is behind, and sets the alarm.
void Client::update_flow() {
  const Lease* held = lease();
  if (gone_) {
    // A direct connection would fail to send, too, once it had much to say.
    if (held != nullptr && (*held)->received > kHighWater / 2)
      return close("client unexpected eof");
    out().clear();
  }
  flush();
  const WorkerMode& mode = host_.worker.mode();
  bool stalled = !is<Idle>() || congested();
  if (held != nullptr) {
    Server& server = **held;
    server.report_use(host_.worker.now());
    server.flush();
    server.set_reading(!congested());
    stalled = server.congested() || holds_back(*held) || !server.link().needs_bytes();
  } else if (const auto* logging_in = std::get_if<LoggingIn>(&state_)) {
    stalled = logging_in->login->busy();
  }
  // Reading goes on a little while stalled, which is how a hang-up is noticed.
  const auto* linked = std::get_if<Linked>(&state_);
  stalled |= mode.suspended ||
             (linked != nullptr ? linked->batch_sent
                                : mode.handover != HandoverPhase::None && is<LoggingIn>());
  // Logins have a limit of their own, and must not push out a client that has logged in.
  if (!is<LoggingIn>()) {
    host_.memory.charge(memory_, session_,
                        in.capacity() + backlog() + (held != nullptr ? (*held)->backlog() : 0));
  }
  stalled |= host_.memory.budget().is_overdrawn();
  set_reading(!stalled || in.size() < kHighWater);
  set_alarm(host_.worker.loop(), deadline().when);
}

Deadline Client::deadline() const {
  static const PoolSettings none;
  const RoutePtr& route = membership().route();
  const PoolSettings& limits = extras_ && extras_->own_limits ? *extras_->own_limits
                               : route && !is_console()       ? host_.worker.shard(*route).settings
                                                              : none;
  const Clocks clocks{host_.worker.settings(), limits, connected_at_, active_at_};
  Deadline next = std::visit([&](const auto& state) { return state.deadline(clocks); }, state_);
  if (gathering_ && !is_closed())
    next.consider(active_at_, Attempt::patience_for(in.view()), nullptr);
  return next;
}

void Client::on_alarm() {
  const Deadline next = deadline();
  if (next.when > host_.worker.now()) return set_alarm(host_.worker.loop(), next.when);
  // A client does not lose its place over a server that the pooler is using for a moment.
  if (is<Waiting>() && next.error != nullptr && membership_.route()->observed > 0 &&
      host_.worker.now() < next.when + std::chrono::seconds(5)) {
    return set_alarm(host_.worker.loop(), host_.worker.now() + std::chrono::milliseconds(10));
  }
  if (next.error != nullptr) return refuse(next.error);
  if (is_closed()) return abandon();
  auto* waiting = std::get_if<Waiting>(&state_);
  if (waiting != nullptr && waiting->request->visit.pass.standby &&
      waiting->request->visit.deadline == next.when) {
    turn_to_writer(std::move(waiting->request), WriterReason::NoStandby);
  } else if (waiting != nullptr && waiting->request->shed_at == next.when) {
    if (host_.gate.sheds(asker(), *waiting)) state_.emplace<Idle>();
  } else if (waiting != nullptr) {
    waiting->request->told_of_wait = true;
    write_notice(out(), "No server connection available in postgres backend, client being queued");
  } else if (!gathering_) {
    lease()->link().end_sequence_pin();
  }
  advance();
}

// Closing

void Client::on_closed(int /*error*/) {
  if (is<Leaving>()) return;  // the new process finds the end for itself
  if (is_closed()) return abandon();
  // What a client sent before its goodbye still runs, as it would on a direct connection.
  const Lease* held = lease();
  const std::size_t begun = session_.unread + (held != nullptr ? held->link().streaming() : 0);
  gone_ = !is<LoggingIn>() && !is_console() && !congested() && reaches_goodbye(in.view(), begun);
  if (gone_ && held != nullptr) (*held)->received = 0;  // only what it has missed counts
  if (gone_) return advance();
  close("client unexpected eof");
  abandon();
}

void Client::refuse(std::string_view message) {
  refuse({std::string(sqlstate::kProtocolViolation), std::string(message)});
}

void Client::kill() {
  if (const Lease* held = lease()) (*held)->close_reason = "admin forced disconnect";
  refuse("admin forced disconnect");
}

void Client::shut(std::string_view reason, std::optional<Refusal> refusal, bool is_failure) {
  if (is_closed() || is<Leaving>()) return;
  if (auto* arriving = std::get_if<Arriving>(&state_)) {
    if (arriving->refusal) return;
    arriving->refusal = std::make_unique<Refusal>(
        refusal.value_or(Refusal{std::string(sqlstate::kConnectionFailure), std::string(reason)}));
    return arriving->predecessor->disconnect(id(), *arriving->refusal);
  }
  Worker& worker = host_.worker;
  if (worker.settings().log_disconnections && !reason.empty()) {
    log_info("{} closing because: {} (age={}s)", label(), reason,
             elapsed(connected_at_, worker.now()) / std::chrono::seconds(1));
  }
  if (refusal && worker.settings().log_pooler_errors)
    log_warning("{} pooler error: {}", label(), refusal->message);
  if (refusal || is_failure) count_failure();

  Lease last = lease() != nullptr ? take_lease() : Lease();
  if (last && last.link().mid_message()) refusal.reset();
  give_up_place();
  if (last) clean_up_after_client(std::move(last));
  set_alarm(worker.loop(), deadline().when);

  auto hang_up = [](Client& client, const std::optional<Refusal>& error) {
    if (error) write_error(client.out(), "FATAL", error->code, error->message);
    client.flush();
    client.end_output();
    client.detach();
  };
  if (!refusal) return hang_up(*this, refusal);
  // Whoever gets an error finds its cause in the log already.
  worker.environment().after_logged(
      [done = host_.clients.callback(id(), hang_up), refusal]() mutable { done(refusal); });
}

void Client::count_failure() {
  if (const auto* logging_in = std::get_if<LoggingIn>(&state_)) {
    ++host_.clients.counts().failed_logins[static_cast<std::size_t>(logging_in->login->step())];
    return;
  }
  ++shard().stats[Stat::ClientErrors];
  if (is<Waiting>() || is<CheckingAccess>()) ++shard().stats[Stat::WaitFailures];
}

void Client::give_up_place() {
  state_.emplace<Closed>(host_.worker.now());
  if (subscribed() != nullptr) subscribed()->leave();
  if (is_console()) host_.console.on_left(id());
  if (session_.pid != 0) membership_.route()->context.processes.remove(session_.pid);
  if (!key_.bytes().empty()) host_.clients.revoke_key(key_);
  if (host_.successor != nullptr && membership_.route()) host_.successor->on_closed(id());
  host_.memory.release(memory_);
  membership_.leave();
}

void Client::on_detached() {
  if (auto* leaving = std::get_if<Leaving>(&state_)) {
    host_.memory.release(memory_);
    std::visit(
        [this](auto& saved) {
          saved.socket = take_socket();
          saved.unread = in.view();
          if constexpr (requires { saved.session; }) {
            saved.session = std::move(session_);
            host_.clients.revoke_key(key_);
          }
          host_.successor->take(std::move(saved));
        },
        *leaving->baggage);
  } else {
    ++host_.clients.counts().closed;
    host_.worker.environment().close(take_fd());
  }
  host_.clients.destroy(*this);
}

// A live upgrade

// Its process id stays registered, as a client that is still here may signal it.
bool Client::try_to_leave() {
  using Baggage = std::variant<SavedClient, Newcomer>;
  if (const auto* logging_in = std::get_if<LoggingIn>(&state_)) {
    const bool awaits_header = logging_in->login->preamble().awaits_proxy_header();
    state_.emplace<Leaving>(std::make_unique<Baggage>(Newcomer{
        .peer = peer, .connected_at = connected_at_, .awaits_proxy_header = awaits_header}));
    freeze();
    return true;
  }
  Lease* held = lease();
  const auto rest = held != nullptr ? held->link().point_of_rest() : std::nullopt;
  const bool at_rest = held != nullptr
                           ? rest && (*held)->in_step() && !(*held)->cancelling()
                           : is<Idle>() || is<AtGate>() || is<Waiting>() || is<Subscribing>();
  if (!at_rest || on_standby() || (subscribed() != nullptr && !host_.listeners_have_left))
    return false;

  SavedClient saved{.active_at = active_at_,
                    .cancel_next = cancel_next_,
                    .access_checked = access_checked_,
                    .subscribing = is<Subscribing>()};
  if (const auto* waiting = std::get_if<Waiting>(&state_)) {
    saved.waiting_since = waiting->request->since;
    saved.told_of_wait = waiting->request->told_of_wait;
  }
  if (subscribed() != nullptr) {
    saved.subscription = subscribed()->save();
    subscribed()->leave();
  }
  if (held == nullptr) {
    freeze();
  } else {
    saved.link = {&**held, rest.value_or(Link::Rest{})};
    held->take_out([this] { freeze(); });
  }
  state_.emplace<Leaving>(std::make_unique<Baggage>(std::move(saved)));
  return true;
}

Client::Client(ClientHost& host, const ClientIdentity& identity, Membership membership,
               Predecessor& predecessor)
    : Transport(Fd(), identity.peer),
      host_(host),
      state_(Arriving{&predecessor}),
      membership_(std::move(membership)),
      connected_at_(identity.connected_at),
      active_at_(host.worker.now()),
      key_(identity.key) {
  session_.id = identity.id;
  session_.tls = identity.tls.has_value();
  session_.reported = session_.reported_at_login = identity.reported_at_login;
  if (identity.tls) extras().relayed = identity.tls;
  host.clients.register_key(*this);
  host.worker.directory().add_absent_clients(1);
  register_process();
}

void Client::arrive(SavedClient saved) {
  end_absence();
  Arriving asked = std::move(std::get<Arriving>(state_));
  state_.emplace<Idle>();
  put_socket(std::move(saved.socket));
  attach(host_.worker.loop());
  in.append(saved.unread);
  saved.session.pid = session_.pid;
  saved.session.tls = session_.tls;
  saved.session.reported_at_login = session_.reported_at_login;
  session_ = std::move(saved.session);
  active_at_ = saved.active_at;
  cancel_next_ = saved.cancel_next;
  access_checked_ = saved.access_checked;
  if (saved.subscription) subscription().restore(std::move(*saved.subscription));

  advancing_ = true;
  if (saved.link) {
    Server& server = *saved.link->server;
    const Time now = host_.worker.now();
    server.route->pool.begin_loan(server, host_.gate.admit(asker(), *PendingRequest::make(now)),
                                  now);
    link(host_.lender.adopt(server), nullptr);
    lease()->link().resume(saved.link->rest);
    may_outlive_ = lease()->link().withhold_fatal();
  }
  if (saved.subscribing) {
    Lease kept = saved.link ? std::move(*lease()) : Lease();
    subscription().settle(kept ? &*kept : nullptr);
    state_.emplace<Subscribing>(std::move(kept), host_.worker.now());
  }
  if (saved.link) (*lease())->read_restored();
  if (saved.waiting_since && !asked.refusal) {
    PendingRequest::Ptr request = PendingRequest::make(*saved.waiting_since);
    request->told_of_wait = saved.told_of_wait;
    wait_for_server(std::move(request));
  }
  if (asked.refusal) refuse(*asked.refusal);
  for (CancelReceipt& receipt : asked.cancels) cancel(std::move(receipt));
  advancing_ = false;
  reconfigure();
  advance();
}

// The old process may have acknowledged its commits.
void Client::end_absence() {
  host_.worker.directory().note_write(host_.worker.index());
  host_.worker.directory().add_absent_clients(-1);
}

void Client::never_arrives() {
  end_absence();
  give_up_place();
  host_.clients.destroy(*this);
}

void Client::on_cancels_done() {
  if (auto* arriving = std::get_if<Arriving>(&state_)) arriving->cancels.clear();
}

}  // namespace cistern
