#include "pooler/frontend/client.h"

#include "pooler/backend/catalog_reader.h"
#include "pooler/backend/internal_query.h"
#include "pooler/backend/reports.h"
#include "pooler/backend/server_loss.h"
#include "pooler/backend/shared_pipelines.h"
#include "pooler/base/prefetch.h"
#include "pooler/frontend/client_table.h"
#include "pooler/frontend/console_port.h"
#include "pooler/frontend/read_router.h"
#include "pooler/log/log.h"
#include "pooler/routing/read_choice.h"
#include "pooler/routing/router.h"
#include "pooler/session/intake.h"
#include "pooler/session/lost_transaction.h"

namespace cistern {

using namespace client_state;

namespace {

const char* loss_of(const Server& server) {
  const char* cut_reason = server.cut_reason;
  return cut_reason != nullptr ? cut_reason : "server conn crashed?";
}

}  // namespace

Client::Client(ClientHost& host, std::uint64_t id, Newcomer newcomer)
    : Transport(Fd(), newcomer.peer),
      host_(host),
      status_{newcomer.connected_at, newcomer.connected_at} {
  session_.id = id;
  put_socket(std::move(newcomer.socket));
  in.append(newcomer.unread);
  state_.emplace<LoggingIn>(std::make_unique<Login>(id, status_.connected_at, *this, host.lender,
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

Party Client::party() {
  return {host_, *this, session_, membership_, status_, subscribed(), *this, *this, *this};
}

const Exchange* Client::exchange() const {
  const auto* subscribing = std::get_if<Subscribing>(&state_);
  return subscribing != nullptr ? subscribing->exchange.get() : std::get_if<Exchange>(&state_);
}

const Server* Client::server() const {
  const Exchange* its = exchange();
  return its != nullptr ? &its->server() : nullptr;
}

const ServerRequest* Client::place_in_queue() const {
  const auto* its = std::get_if<ServerSearch>(&state_);
  return its != nullptr ? its->place() : nullptr;
}

bool Client::between_transactions() const {
  if (is<Subscribing>()) return true;
  if (!session_.rare().opening.empty()) return false;
  return is<Exchange>() ? exchange()->link().between_transactions() : is<Idle>();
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
    const DatabaseConfig* entry = config.find_entry(route->database->name);
    status_.user_changed =
        entry != nullptr &&
        route->user->name != (entry->user.empty() ? membership_.user()->name : entry->user);
    if (status_.user_changed && place_in_queue() != nullptr) state_.emplace<Idle>();
    if (status_.user_changed && is<Idle>()) return advance();
  }
  set_alarm(host_.worker.loop(), deadline().when);
}

// Between two transactions. Its own name may never have been checked, so it cannot go on under
// that.
void Client::follow_forced_user() {
  status_.user_changed = false;
  const std::string& database = membership_.route()->database->name;
  const DatabaseConfig* entry = host_.worker.config()->find_entry(database);
  if (entry == nullptr) return;
  if (entry->user.empty() || subscribed() != nullptr)
    return refuse(Refusal{"57P01", "the database's user has been changed; connect again"});
  if (session_.pid != 0) membership_.route()->context.processes.remove(session_.pid);
  membership_.change_route(host_.worker.directory().route(database, entry->user));
  status_.access_checked = status_.by_password = false;
  register_process();
  reconfigure();
}

// Requests

void Client::on_data(std::string_view bytes) {
  prefetch(*this);
  if (const Server* held = server()) prefetch(*held);
  if (is_closed()) return;
  status_.active_at = host_.worker.now();
  if (membership_.route()) shard().stats[Stat::BytesReceived] += bytes.size();
  in.append(bytes);
  advance();
}

void Client::advance() {
  if (std::exchange(advancing_, true)) return;
  status_.gathering = false;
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
  if (Exchange* its = exchange())
    return follow(is<Exchange>() ? its->step(party()) : its->settle(party()));
  if (status_.user_changed && is<Idle>() && mode.handover == HandoverPhase::None)
    follow_forced_user();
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
  status_.access_checked = welcome.access_checked;
  status_.by_password = welcome.by_password;
  session_.tls = tls() != nullptr;
  session_.settings = session_.startup = std::move(welcome.settings);
  session_.reported = session_.reported_at_login = std::move(welcome.reported);
  key_ = host_.clients.issue_key(*this, logged_in.takes_long_key);
  register_process();

  write_welcome(*session_.reported, is_console() ? nullptr : &shard().rules, key_,
                host_.worker.settings().login_notify_message, out());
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
  route.context.processes.add(session_.pid,
                              {.key_index = key_.index(),
                               .cluster = shard().cluster,
                               .user = {route.user, &route.user->name},
                               .worker = static_cast<std::uint16_t>(host_.worker.index())});
}

// Acts on any other need.
bool Client::needs_server(const Intake& intake) {
  in.consume(intake.used);
  if (in.empty()) status_.cancel_next = false;
  if (intake.need == Intake::Need::Close)
    intake.refusal ? refuse(*intake.refusal) : close("client close request");
  return intake.need == Intake::Need::Server;
}

// A request flows one way from here: its facts, its path, a lease, and the link.
bool Client::step_idle() {
  Route::Shard& mine = shard();
  if (!needs_server(take_in(session_, in.view(), mine.rules, out()))) return false;
  const Party self = party();
  if (status_.cancel_next) {
    self.cancel_buffered_request();
    return true;
  }
  if (RareState* rare = session_.rare_state.get()) {
    rare->rereads = false;
    if (rare->loss != Loss::None &&
        answer_in_lost_transaction(session_, in.view(), mine.rules, out()))
      return true;
  }
  if (host_.gate.turns_away(self.asker())) return true;
  if (routes_reads(mine) && refuse_bad_choice(session_, in.view(), mine.rules, out())) return true;
  PendingRequest::Ptr request = ServerSearch::analyse(self);
  if (!request) return false;
  state_.emplace<ServerSearch>(std::move(request)).begin(self);
  return !is<ServerSearch>();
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

// The search for a server

void Client::on_shared_reply(std::size_t request_size, std::string_view replies) {
  if (search().takes_shared_reply(party(), replies)) {
    note_short_read(session_, in.view(), replies);
    if (session_.tls) ++shard().stats[Stat::TlsQueries];
    in.consume(request_size);
    out().append(replies);
    write_ready(out(), 'I');
    status_.active_at = host_.worker.now();
    state_.emplace<Idle>();
  }
  advance();
}

void Client::on_recalled() {
  search().queue(party());
  advance();
}

void Client::on_pass(std::expected<StandbyPass, WriterReason> pass) {
  is<Exchange>() ? void(follow(exchange()->on_pass(party(), std::move(pass))))
                 : search().on_pass(party(), std::move(pass));
  advance();
}

void Client::on_no_server(const Refusal& refusal) {
  search().takes_refusal(party()) ? refuse(refusal) : advance();
}

void Client::on_server(Lease lease) {
  if (search().takes_server(party(), lease)) link(std::move(lease), search().take_request());
  advance();
}

// The exchange with a server

Exchange& Client::link(Lease lease, PendingRequest::Ptr request) {
  if (debug_logging()) log_debug("{} linked to {}", label(), lease->label());
  return state_.emplace<Exchange>(party(), std::move(lease), std::move(request));
}

void Client::on_replies() {
  prefetch(*this);
  if (const PendingRequest* request = exchange()->request()) prefetch(*request);
  status_.active_at = host_.worker.now();
  if (!exchange()->on_standby()) host_.worker.directory().note_write(host_.worker.index());
  // The server goes to the next waiter before this client's next request is looked at.
  const bool was_advancing = std::exchange(advancing_, true);
  follow(exchange()->settle(party()));
  advancing_ = was_advancing;
  advance();
}

bool Client::follow(const Exchange::Outcome& outcome) {
  using enum Exchange::Outcome::Kind;
  if (outcome.withheld_ready) {
    await_channels();
    if (exchange()->holds_back(party())) return false;
  }
  switch (outcome.kind) {
    case Busy: return false;
    case Progress: break;
    case Kept: on_server_unwanted(); return false;
    case Free: release_server(); break;
    case Unfit: take_lease().close(outcome.close_reason); break;
    case LeavesStandby: leave_standby(outcome.writer_reason); break;
    case Goodbye: close("client close request"); return false;
    case Refused: refuse(*outcome.refusal); return false;
  }
  return true;
}

void Client::await_channels() {
  Exchange* its = exchange();
  auto kept = its != nullptr ? std::make_unique<Exchange>(std::move(*its)) : nullptr;
  subscription().settle(kept ? &kept->server() : nullptr);
  state_.emplace<Subscribing>(std::move(kept), host_.worker.now());
}

void Client::leave_standby(WriterReason reason) {
  PendingRequest::Ptr request = exchange()->leave_standby(party());
  leave_standby_server(take_lease());
  request ? state_.emplace<ServerSearch>(std::move(request)).turn_to_writer(party(), reason)
          : host_.reads.count_on_writer(*membership_.route(), reason);
}

Lease Client::take_lease() {
  Lease taken = exchange()->end(party());
  is<Exchange>() ? void(state_.emplace<Idle>()) : std::get<Subscribing>(state_).exchange.reset();
  if (subscribed() != nullptr) subscribed()->end_link();
  return taken;
}

void Client::release_server() {
  if (const PendingRequest* request = exchange()->request(); request && request->trial != 0)
    host_.pipelines.observe(request->trial, request->since, *server());
  Lease lease = take_lease();
  if (debug_logging()) log_debug("{} released {}", label(), lease->label());
  lease->awaited = session_.rare().wants_server == lease->id;
  const Settings& settings = host_.worker.settings();
  const bool resets = settings.server_reset_query_always && !settings.server_reset_query.empty();
  resets ? reset_server(std::move(lease), settings.server_reset_query) : lease.release();
}

void Client::on_server_lost() {
  Exchange& its = *exchange();
  if (!is<Exchange>() || !its.may_outlive_server()) return end_with_server();
  if (!its.note_loss()) return;
  ask_if_host_failed(its.server(), its.link().withheld_fatal(),
                     host_.clients.callback(id(), [](Client& client, bool host_failed) {
                       if (client.is<Exchange>())
                         host_failed ? client.on_host_failed() : client.end_with_server();
                     }));
}

void Client::on_host_failed() {
  using enum Exchange::Sequel;
  const Exchange::Sequel sequel = exchange()->recover(party());
  if (sequel == Disconnect) return end_with_server();
  if (sequel == LeaveStandby) {
    leave_standby(WriterReason::StandbyFailed);
    return advance();
  }
  PendingRequest::Ptr request = exchange()->take_request();
  const char* reason = loss_of(*server());
  log_info("{} outlives its server: {}", label(), reason);
  take_lease().close(reason);
  if (sequel == Rerun) state_.emplace<ServerSearch>(std::move(request)).queue(party(), true);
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
  if (!is<Exchange>()) return;
  const Server& server = exchange()->server();
  const char* reason =
      host_.worker.settings().server_fast_close ? server.close_reason.load() : nullptr;
  if (host_.worker.mode().shutdown == Shutdown::WaitForServers && server.pinned())
    reason = "server shutting down";
  if (reason == nullptr || !between_transactions() || exchange()->holds_back(party())) return;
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
    const std::unique_ptr<Exchange> kept = std::move(std::get<Subscribing>(state_).exchange);
    kept ? void(state_.emplace<Exchange>(std::move(*kept))) : void(state_.emplace<Idle>());
    status_.active_at = host_.worker.now();
    write_ready(out(), 'I');
  }
  if (verdict.refusal) refuse(*verdict.refusal);
  return verdict.settled;
}

void Client::cancel(CancelReceipt receipt) {
  if (is<Arriving>()) return arrival().cancel(std::move(receipt));
  if (is<AtConsole>()) return host_.console.cancel(id());
  Exchange* its = exchange();
  if (is<Subscribing>() && (its == nullptr || !its->link().can_cancel())) subscribed()->cancel();
  if (is<ServerSearch>()) state_.emplace<Idle>();
  if (its != nullptr) {
    its->cancel(party(), std::move(receipt));
  } else if (!is_console() && session_.unread == 0 && !session_.awaits_sync) {
    status_.cancel_next |= peek_message(in.view()).has_value();
  }
  if (status_.cancel_next) advance();
}

void Client::follow_blocks() {
  if (const Server* held = server(); held != nullptr && held->meter().runs_only_blocked())
    return cancel(nullptr);
  if (place_in_queue() == nullptr || !host_.gate.turns_away(party().asker())) return;
  status_.cancel_next = false;
  state_.emplace<Idle>();
  advance();
}

// Flow and time

// Sends what is written, stops each side's reading while the other is behind, and sets the alarm.
void Client::update_flow() {
  const Exchange* held = exchange();
  if (gone_) {
    // A direct connection would fail to send, too, once it had much to say.
    if (held != nullptr && held->server().received > kHighWater / 2)
      return close("client unexpected eof");
    out().clear();
  }
  flush();
  const WorkerMode& mode = host_.worker.mode();
  bool stalled = !is<Idle>() || congested();
  if (held != nullptr) {
    stalled = held->update_flow(party());
  } else if (const auto* logging_in = std::get_if<LoggingIn>(&state_)) {
    stalled = logging_in->login->busy() || mode.handover != HandoverPhase::None;
  }
  // Reading goes on a little while stalled, which is how a hang-up is noticed.
  stalled |= mode.suspended;
  // Logins have a limit of their own, and must not push out a client that has logged in.
  if (!is<LoggingIn>()) {
    host_.memory.charge(
        memory_, session_,
        in.capacity() + backlog() + (held != nullptr ? held->server().backlog() : 0));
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
  const Clocks clocks{host_.worker.settings(), limits, status_.connected_at, status_.active_at};
  Deadline next = std::visit([&](const auto& state) { return state.deadline(clocks); }, state_);
  if (status_.gathering && !is_closed())
    next.consider(status_.active_at, Attempt::patience_for(in.view()), nullptr);
  return next;
}

void Client::on_alarm() {
  const Deadline next = deadline();
  if (next.when > host_.worker.now()) return set_alarm(host_.worker.loop(), next.when);
  // A client does not lose its place over a server that the pooler is using for a moment.
  if (const ServerRequest* place = place_in_queue();
      place && place->route().observed > 0 && next.error != nullptr &&
      host_.worker.now() < next.when + std::chrono::seconds(5)) {
    return set_alarm(host_.worker.loop(), host_.worker.now() + std::chrono::milliseconds(10));
  }
  if (next.error != nullptr) return refuse(next.error);
  if (is_closed()) return abandon();
  if (is<ServerSearch>()) {
    if (search().on_deadline(party())) state_.emplace<Idle>();
  } else if (!status_.gathering) {
    exchange()->on_deadline(host_.worker.now());
  }
  advance();
}

// Closing

void Client::on_closed(int /*error*/) {
  if (is<Leaving>()) return;  // the new process finds the end for itself
  if (is_closed()) return abandon();
  // What a client sent before its goodbye still runs, as it would on a direct connection.
  const Exchange* held = exchange();
  const std::size_t begun = session_.unread + (held != nullptr ? held->link().streaming() : 0);
  gone_ = !is<LoggingIn>() && !is_console() && !congested() && reaches_goodbye(in.view(), begun);
  if (gone_ && held != nullptr) held->server().received = 0;  // only what it has missed counts
  if (gone_) return advance();
  close("client unexpected eof");
  abandon();
}

void Client::refuse(std::string_view message) {
  refuse({std::string(sqlstate::kProtocolViolation), std::string(message)});
}

void Client::kill() {
  if (const Exchange* held = exchange()) held->server().close_reason = "admin forced disconnect";
  refuse("admin forced disconnect");
}

void Client::shut(std::string_view reason, std::optional<Refusal> refusal, bool is_failure) {
  if (is_closed() || is<Leaving>()) return;
  if (is<Arriving>()) {
    return arrival().disconnect(
        refusal.value_or(Refusal{std::string(sqlstate::kConnectionFailure), std::string(reason)}));
  }
  Worker& worker = host_.worker;
  if (worker.settings().log_disconnections && !reason.empty()) {
    log_info("{} closing because: {} (age={}s)", label(), reason,
             elapsed(status_.connected_at, worker.now()) / std::chrono::seconds(1));
  }
  if (refusal && worker.settings().log_pooler_errors)
    log_warning("{} pooler error: {}", label(), refusal->message);
  if (refusal || is_failure) count_failure();

  Lease last = exchange() != nullptr ? take_lease() : Lease();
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
  if (is<ServerSearch>() && (search().place() != nullptr || search().is_checking_access()))
    ++shard().stats[Stat::WaitFailures];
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
    if (leaving->has_logged_in()) host_.clients.revoke_key(key_);
    leaving->hand_over(*this, session_, *host_.successor);
  } else {
    ++host_.clients.counts().closed;
    host_.worker.environment().close(take_fd());
  }
  host_.clients.destroy(*this);
}

// A live upgrade

// Its process id stays registered, as a client that is still here may signal it.
bool Client::try_to_leave() {
  if (const auto* logging_in = std::get_if<LoggingIn>(&state_)) {
    const bool awaits_header = logging_in->login->preamble().awaits_proxy_header();
    state_.emplace<Leaving>(*this, status_.connected_at, awaits_header);
    return true;
  }
  const Leaving::Activity activity{exchange(), std::get_if<ServerSearch>(&state_),
                                   is<Subscribing>()};
  if (!(is<Idle>() || is<ServerSearch>() || is<Exchange>() || is<Subscribing>()) ||
      !activity.is_at_rest() || (subscribed() != nullptr && !host_.listeners_have_left))
    return false;
  Leaving leaving(party(), activity);
  state_.emplace<Leaving>(std::move(leaving));
  return true;
}

Client::Client(ClientHost& host, const ClientIdentity& identity, Membership membership,
               Predecessor& predecessor)
    : Transport(Fd(), identity.peer),
      host_(host),
      state_(Arriving{std::make_unique<Arrival>(host.worker, predecessor, identity.id)}),
      membership_(std::move(membership)),
      status_{identity.connected_at, host.worker.now()},
      key_(identity.key) {
  session_.id = identity.id;
  session_.tls = identity.tls.has_value();
  session_.reported = session_.reported_at_login = identity.reported_at_login;
  if (identity.tls) extras().relayed = identity.tls;
  host.clients.register_key(*this);
  register_process();
}

void Client::arrive(SavedClient saved) {
  Arrival::Undone asked = arrival().end();
  state_.emplace<Idle>();
  Arrival::unpack(saved, party());
  if (saved.subscription) subscription().restore(std::move(*saved.subscription));

  advancing_ = true;
  if (saved.link)
    link(Arrival::lease_of(*saved.link->server, party()), nullptr).resume(saved.link->rest);
  if (saved.subscribing) await_channels();
  if (saved.link) exchange()->server().read_restored();
  if (saved.waiting_since && !asked.refusal) {
    PendingRequest::Ptr request = PendingRequest::make(*saved.waiting_since);
    request->told_of_wait = saved.told_of_wait;
    state_.emplace<ServerSearch>(std::move(request)).queue(party());
  }
  if (asked.refusal) refuse(*asked.refusal);
  for (CancelReceipt& receipt : asked.cancels) cancel(std::move(receipt));
  advancing_ = false;
  reconfigure();
  advance();
}

void Client::never_arrives() {
  arrival().end();
  give_up_place();
  host_.clients.destroy(*this);
}

void Client::on_cancels_done() {
  if (is<Arriving>()) arrival().on_cancels_done();
}

}  // namespace cistern
