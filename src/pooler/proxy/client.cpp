#include "pooler/proxy/client.h"

#include "pooler/log/log.h"
#include "pooler/proxy/access.h"
#include "pooler/proxy/catalog_reader.h"
#include "pooler/proxy/errand.h"
#include "pooler/proxy/login.h"
#include "pooler/proxy/proxy.h"
#include "pooler/proxy/shared_pipelines.h"
#include "pooler/proxy/sql_events.h"
#include "pooler/session/intake.h"
#include "pooler/wire/writer.h"

namespace cistern {

Client::Client(Worker& worker, Fd socket, const Address& peer)
    : Stream(std::move(socket), Pace::Chatty),
      worker_(worker),
      connected_at_(worker.now()),
      active_at_(connected_at_),
      peer_(peer) {
  session_.id = worker.proxy().next_id();
}

Client::~Client() = default;

void Client::start() {
  login_ = std::make_unique<Login>(*this);
  attach(worker_.loop());
  worker_.set_alarm(*this, next_deadline().when);
}

Client::Extras& Client::extras() {
  if (!extras_) extras_ = std::make_unique<Extras>();
  return *extras_;
}

void Client::reconfigure() {
  if (route_) route_->refresh_lane(worker_.index(), worker_.runtime());
  if (is_closed()) return;
  if (route_ && !login_ && !is_console()) CatalogReader::ensure(worker_, route_);
  if (extras_) extras_->own_limits.reset();
  const Config& config = worker_.runtime()->config;
  if (user_seat_ && user_seat_->name != route_->user->name &&
      config.find_user(user_seat_->name) != nullptr) {
    extras().own_limits = resolve_pool_settings(
        config, config.find_database(route_->database->name).value_or(DatabaseConfig{}),
        user_seat_->name);
  }
  worker_.set_alarm(*this, next_deadline().when);
}

bool Client::awaits_server() const {
  return state_ == State::Waiting || (login_ && login_->awaits_server());
}

// Leaves the pool's queue or a shared pipeline. The request stays buffered.
void Client::withdraw() {
  if (awaits_server()) route_->pool.withdraw(*this);
  if (admission_ == Admission::Checking) admission_ = Admission::Unchecked;
  if (state_ == State::Shared) batch_->drop(*this);
  if (state_ == State::Waiting || state_ == State::Shared) state_ = State::Idle;
}

// Requests

void Client::on_data(std::string_view bytes) {
  if (is_closed()) return;
  active_at_ = worker_.now();
  if (state_ != State::LoggingIn) lane().stats[Stat::BytesReceived] += bytes.size();
  in_.append(bytes);
  advance();
}

void Client::advance() {
  if (std::exchange(advancing_, true)) return;
  while (step()) continue;
  advancing_ = false;
  if (!is_closed()) update_flow();
}

// Returns whether the state has changed, so that another step may do more.
bool Client::step() {
  if (state_ == State::LoggingIn) {
    if (!login_->advance()) return false;
    login_.reset();
    if (!is_console()) CatalogReader::ensure(worker_, route_);
    return true;
  }
  if (worker_.suspended() && !is_console()) return false;
  if (state_ == State::Linked) return step_linked();
  if (state_ != State::Idle || in_.empty() || (congested() && !gone_)) return false;
  return is_console() ? step_console() : step_unlinked();
}

// Acts on any other need.
bool Client::needs_server(const Intake& intake) {
  in_.consume(intake.used);
  if (extras_ && in_.empty()) extras_->cancel_next = false;
  if (intake.need == Intake::Need::Close) {
    intake.refusal ? refuse(*intake.refusal) : close("client close request");
  }
  return intake.need == Intake::Need::Server;
}

bool Client::step_unlinked() {
  if (!needs_server(take_in(session_, in_.view(), lane().rules, out()))) return false;
  if (extras_ && extras_->cancel_next) {
    cancel_buffered_request();
    return true;
  }
  since = worker_.now();
  if (!lane().settings.shared_pipelines || admission_ != Admission::Checked ||
      !join_shared_pipeline()) {
    wait_for_server();
  }
  return state_ == State::Linked;
}

void Client::wait_for_server(bool urgent) {
  state_ = State::Waiting;
  listens = !session_.channels.empty();
  told_of_wait_ = false;
  const auto suits = [](const Waiter& waiter, const PooledServer& server) {
    const auto& needs = static_cast<const Client&>(waiter).session_.rare().needs;
    return !needs || needs->suits(static_cast<const Server&>(server).session.residue);
  };
  picks = session_.rare().needs ? +suits : nullptr;
  worker_.borrow(*route_, *this, {session_.wants_server, session_.settings.hash()},
                 urgent || picks != nullptr);
}

// The client queues again at the front, as the check may have the server replaced.
void Client::check_access_on(Server& server) {
  const auto resume = [this, self = shared_from_this()] {
    if (admission_ != Admission::Checking) return;
    admission_ = Admission::Checked;
    if (const auto denial = route_->access().denial) return refuse(*denial);
    wait_for_server(true);
    advance();
  };
  admission_ = Admission::Checking;
  if (needs_access_check(worker_, *route_, connected_at_))
    return check_access(worker_, server, resume);
  server.leave();
  resume();
}

void Client::take_process_id() {
  if (is_console() || replication_ != Replication::None) return;
  session_.pid = key_.pid();
  route_->context.processes.add(
      session_.pid, {.key_index = key_.index(),
                     .cluster = lane().cluster,
                     .user = {route_->user, &route_->user->name},
                     .worker = worker_.index(),
                     .superuser = session_.reported_at_login->find("is_superuser") == "on"});
}

bool Client::join_shared_pipeline() {
  const auto read =
      lane().rules.mode == PoolMode::Session ? std::nullopt : find_short_read(session_, in_.view());
  if (!read) return false;
  batch_ = worker_.shared_pipelines().join(*this, route_, session_, *read);
  if (batch_ != nullptr) {
    state_ = State::Shared;
  } else if (read->bytes.size() == in_.size()) {
    on_trial_ = SharedPipelines::standing_key(*route_, *read);
  }
  return batch_ != nullptr;
}

void Client::on_shared_reply(std::size_t request_size, std::string_view replies) {
  note_short_read(session_, in_.view(), replies);
  if (session_.tls) ++lane().stats[Stat::TlsQueries];
  in_.consume(request_size);
  out().append(replies);
  active_at_ = worker_.now();
  state_ = State::Idle;
  advance();
}

void Client::on_recalled() {
  wait_for_server();
  advance();
}

void Client::on_server(Server& server) {
  if (state_ == State::LoggingIn) {
    login_->on_server(server);
  } else if (admission_ != Admission::Checked &&
             (needs_access_check(worker_, *route_, connected_at_) || route_->access().denial)) {
    return check_access_on(server);
  } else {
    admission_ = Admission::Checked;
    lane().stats.observe(Stat::WaitTime, elapsed(since, worker_.now()));
    if (subscribed() != nullptr) subscribed()->begin_link(server);
    link(server);
  }
  advance();
}

void Client::link(Server& server) {
  Route::Lane& mine = lane();
  ++mine.stats[Stat::ServerAssignments];
  server_ = &server;
  server.used = true;
  state_ = State::Linked;
  if (debug_logging()) log_debug("{} linked to {}", label(), server.label());
  server.link_to(*this, session_, out(),
                 replication_ == Replication::None ? mine.rules : own_rules(), mine.stats);
}

bool Client::step_linked() {
  Link& link = server_->link();
  // While a cancel is on its way, a new request could be the one that it hits.
  if (!in_.empty() && !server_->congested() && !cancelling() && !awaits_listener()) {
    if (extras_ && extras_->cancel_next && link.at_rest()) cancel_buffered_request();
    const std::size_t used = link.from_client(in_.view(), worker_.now());
    in_.consume(used);
    if (used > 0) server_->last_request = worker_.now();
    if (link.requests().stop() == RequestRelay::Stop::Terminate &&
        (!link.running() || link.replies().copying_in())) {
      close("client close request");
      return false;
    }
  }
  return settle_link();
}

bool Client::step_console() {
  if (!needs_server(take_in_at_console(in_.view()))) return false;
  const Message query = *peek_message(in_.view());
  ++lane().stats[Stat::Queries];
  ++lane().stats[Stat::Transactions];
  state_ = State::AtConsole;
  auto reply = [self = shared_from_this()](std::string messages) {
    self->worker_.post(
        [self, messages = std::move(messages)] { self->on_console_reply(messages); });
  };
  worker_.proxy().run_command({id(), user_seat_->name, console_ == Console::Owner,
                               std::string(Reader(query.body()).text()), std::move(reply)});
  in_.consume(query.size);
  return false;
}

void Client::on_console_reply(std::string_view messages) {
  if (is_closed()) return;
  out().append(messages);
  state_ = State::Idle;
  advance();
}

// Sends what is written, stops each side's reading while the other is behind, and sets the alarm.
void Client::update_flow() {
  if (gone_) {
    // A direct connection would fail to send, too, once it had much to say.
    if (server_ != nullptr && server_->received > kHighWater / 2)
      return close("client unexpected eof");
    out().clear();
  }
  flush();
  bool stalled = state_ != State::LoggingIn && (state_ != State::Idle || congested());
  if (server_ != nullptr) {
    server_->count_pin();
    server_->flush();
    server_->set_reading(!congested());
    stalled = server_->congested() || cancelling() || awaits_listener() ||
              server_->link().requests().stop() != RequestRelay::Stop::NeedsBytes;
  }
  stalled |= worker_.suspended() || (login_ && login_->busy());
  // Reading goes on a little while stalled, which is how a hang-up is noticed.
  set_reading(!stalled || in_.size() < kHighWater);
  worker_.set_alarm(*this, next_deadline().when);
  if (subscribed() != nullptr) subscribed()->proceed();
}

// Replies

void Client::on_replies() {
  active_at_ = worker_.now();
  // The server goes to the next waiter before this client's next request is looked at.
  advancing_ = true;
  settle_link();
  advancing_ = false;
  advance();
}

void Client::on_drained() { advance(); }

// Returns whether the link has ended.
bool Client::settle_link() {
  Link& link = server_->link();
  if (link.refusal()) {
    refuse(*link.refusal());
    return false;
  }
  if (!link.events().empty()) {
    for (const Event& event : std::exchange(link.events(), {})) act_on(event, route_, worker_);
  }
  if (link.setback() != Setback::None) {
    Buffer requests;
    requests.append(link.requests().unanswered());
    requests.append(in_.view());
    in_.swap(requests);
    const bool cancelled = link.setback() == Setback::Cancelled;
    if (cancelled || cancelling()) extras().cancel_next = true;
    drop_server(cancelled ? "cancelled while restoring a session" : kNotRestored);
    return true;
  }
  if (cancelling() || awaits_listener() || !server_->in_step()) return false;
  const Link::Standing standing = link.settle();
  if (standing == Link::Standing::Busy) return false;
  if (link.replies().holds_ready()) {
    link.replies().release_ready();
    subscribe();
    if (awaits_listener()) return false;
  }
  if (standing == Link::Standing::Kept) {
    on_server_unwanted();
    return false;
  }
  release_server();
  return true;
}

void Client::release_server() {
  Server& server = *std::exchange(server_, nullptr);
  if (debug_logging()) log_debug("{} released {}", label(), server.label());
  if (state_ == State::Linked) state_ = State::Idle;
  if (subscribed() != nullptr) subscribed()->end_link();
  server.awaited = session_.wants_server == server.id;
  if (const std::uint64_t key = std::exchange(on_trial_, 0)) {
    worker_.shared_pipelines().observe(key, elapsed(server.last_request, worker_.now()),
                                       server.received);
  }
  const Settings& settings = worker_.settings();
  if (settings.server_reset_query_always && !settings.server_reset_query.empty()) {
    Errand::reset(worker_, server, settings.server_reset_query);
  } else {
    worker_.release(server);
  }
}

void Client::drop_server(const char* reason) {
  std::exchange(server_, nullptr)->leave_to_close(reason);
  if (subscribed() != nullptr) subscribed()->end_link();
  if (state_ == State::Linked) state_ = State::Idle;
}

void Client::on_server_lost() {
  const bool told =
      server_->link().replies().said_fatal() || server_->link().replies().mid_message();
  const char* reason = server_->cut_reason;
  if (reason == nullptr) reason = "server conn crashed?";
  drop_server(reason);
  if (told) return close(reason);
  refuse({std::string(sqlstate::kConnectionFailure), reason});
}

void Client::on_server_unwanted() {
  const char* reason =
      worker_.settings().server_fast_close ? server_->close_reason.load() : nullptr;
  if (worker_.proxy().mode() == Proxy::Mode::WaitForServers && server_->pinned()) {
    reason = "server shutting down";
  }
  // A client hears that its transaction is over first.
  if (reason == nullptr || state_ != State::Linked || !between_transactions() ||
      awaits_listener()) {
    return;
  }
  drop_server(reason);
  refuse(reason);
}

}  // namespace cistern
