#include "pooler/proxy/client.h"

#include "pooler/log/control.h"
#include "pooler/log/log.h"
#include "pooler/proxy/channel_listener.h"
#include "pooler/proxy/errand.h"
#include "pooler/proxy/login.h"
#include "pooler/proxy/proxy.h"
#include "pooler/proxy/shared_pipelines.h"
#include "pooler/session/intake.h"
#include "pooler/session/notifications.h"
#include "pooler/wire/writer.h"

namespace cistern {
namespace {

using namespace std::literals;

// How long a closed client has to read its last bytes.
constexpr Duration kLinger = 5s;
// How long what a client sent before its goodbye may run, once the client has hung up.
constexpr Duration kLastRequests = 1s;

}  // namespace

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
  if (!lane().settings.shared_pipelines || !join_shared_pipeline()) wait_for_server();
  return state_ == State::Linked;
}

void Client::wait_for_server() {
  state_ = State::Waiting;
  listens = !session_.channels.empty();
  told_of_wait_ = false;
  worker_.borrow(*route_, *this, {session_.wants_server, session_.settings.hash()});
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
  } else {
    lane().stats.observe(Stat::WaitTime, elapsed(since, worker_.now()));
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
  if (!in_.empty() && !server_->congested() && !cancelling()) {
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
    server_->flush();
    server_->set_reading(!congested());
    stalled = server_->congested() || cancelling() ||
              server_->link().requests().stop() != RequestRelay::Stop::NeedsBytes;
  }
  stalled |= worker_.suspended() || (login_ && login_->busy());
  // Reading goes on a little while stalled, which is how a hang-up is noticed.
  set_reading(!stalled || in_.size() < kHighWater);
  worker_.set_alarm(*this, next_deadline().when);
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
  if (link.replies().prelude_cancelled()) {
    session_.unread = link.requests().streaming();
    answer_cancelled(session_, link.batch_open(), out());
    drop_server("cancelled while restoring a session");
    return true;
  }
  if (cancelling() || !server_->in_step()) return false;
  const Link::Standing standing = link.settle();
  if (standing == Link::Standing::Busy) return false;
  if (link.replies().holds_ready()) {
    link.replies().release_ready();
    subscribe();
  } else {
    flush_notifications();
  }
  if (standing == Link::Standing::Kept) {
    if (server_->close_reason != nullptr) on_server_unwanted();
    return false;
  }
  release_server();
  return true;
}

void Client::release_server() {
  Server& server = *std::exchange(server_, nullptr);
  if (debug_logging()) log_debug("{} released {}", label(), server.label());
  if (state_ == State::Linked) state_ = State::Idle;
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
  const char* reason = server_->close_reason;
  if (reason == nullptr || !worker_.settings().server_fast_close || !server_->link().at_rest()) {
    return;
  }
  drop_server(reason);
  refuse(reason);
}

// Notifications

void Client::subscribe() {
  state_ = State::Subscribing;
  extras().subscribed = !session_.channels.empty();
  ChannelListener::settle(worker_.proxy(), route_,
                          {id(), &worker_, weak_from_this(), session_.channels});
}

void Client::on_channels_settled() {
  if (state_ != State::Subscribing) return;
  state_ = server_ != nullptr ? State::Linked : State::Idle;
  flush_notifications();
  write_ready(out(), 'I');
  advance();
}

void Client::on_notification(std::string_view message) {
  if (is_closed()) return;
  Buffer& kept = extras().notifications;
  if (kept.size() + backlog() > lane().rules.max_session_state + 2 * kHighWater) {
    return refuse({std::string(sqlstate::kProgramLimitExceeded),
                   "unread notifications exceed max_session_state"});
  }
  kept.append(message);
  if (state_ == State::Idle || (state_ == State::Linked && server_->link().at_rest())) {
    flush_notifications();
    flush();
  }
}

void Client::flush_notifications() {
  if (!extras_) return;
  deliver_notifications(extras_->notifications.view(), session_, out());
  extras_->notifications.clear();
}

// Cancelling

void Client::cancel(CancelReceipt receipt) {
  if (state_ == State::Linked && server_->link().running() && !server_->link().state().probing()) {
    extras().receipts.push_back(std::move(receipt));
    if (!cancelling()) send_cancel_to_server();
    return;
  }
  withdraw();
  const auto next = peek_message(in_.view());
  if (next && !is_console() && !is_closed() &&
      (server_ == nullptr || !server_->link().in_transaction())) {
    extras().cancel_next = true;
    advance();
  }
}

void Client::cancel_buffered_request() {
  extras_->cancel_next = false;
  if (cancel_first_request(session_, in_.view(), lane().rules, out())) flush_notifications();
}

// The server stays with this client until the cancel has arrived, so it can hit no one else.
void Client::send_cancel_to_server() {
  extras_->cancelling = true;
  server_->cancel_query([this, self = shared_from_this()](bool arrived) {
    extras_->cancelling = false;
    extras_->receipts.clear();
    if (!arrived && server_ != nullptr) {
      log_warning("{} cancel request closing because: cancel_wait_timeout", label());
      server_->close_reason = "a cancel request may still arrive";
    }
    if (state_ == State::Linked) on_replies();
  });
}

// Timeouts

Deadline Client::next_deadline() {
  const Settings& settings = worker_.settings();
  Deadline next;
  if (awaits_server()) {
    const Duration notify = told_of_wait_ || login_ ? Duration::zero() : settings.query_wait_notify;
    next = deadline_while_waiting(timeouts(), since, notify);
  } else if (state_ == State::Linked) {
    next = deadline_while_linked(timeouts(), server_->link(), active_at_);
    if (gone_) next.consider(server_->last_request, kLastRequests, "client unexpected eof");
  } else if (state_ == State::Shared) {
    next.consider(since, timeouts().transaction_timeout, "transaction timeout");
    next.consider(since, timeouts().query_timeout, "query timeout");
    if (gone_) next.consider(since, kLastRequests, "client unexpected eof");
  } else if (state_ == State::Idle && !is_console()) {
    next.consider(active_at_, timeouts().client_idle_timeout, "client_idle_timeout");
  }
  if (login_) next.consider(connected_at_, settings.client_login_timeout, "client_login_timeout");
  return next;
}

void Client::on_alarm() {
  if (is_closed()) return abandon();
  const Deadline deadline = next_deadline();
  if (deadline.when > worker_.now()) return worker_.set_alarm(*this, deadline.when);
  if (deadline.error != nullptr) return refuse(deadline.error);
  if (state_ == State::Waiting) {
    told_of_wait_ = true;
    write_notice(out(), "No server connection available in postgres backend, client being queued");
  } else {
    server_->link().state().end_sequence_pin();
  }
  advance();
}

// Closing

void Client::on_closed(int /*error*/) {
  if (is_closed()) return abandon();
  // What a client sent before its goodbye still runs, as it would on a direct connection.
  const std::size_t begun =
      session_.unread + (server_ != nullptr ? server_->link().requests().streaming() : 0);
  gone_ = state_ != State::LoggingIn && !is_console() && !congested() &&
          reaches_goodbye(in_.view(), begun);
  if (gone_) return advance();
  close("client unexpected eof");
  abandon();
}

void Client::refuse(std::string_view message) {
  refuse({std::string(sqlstate::kProtocolViolation), std::string(message)});
}

void Client::refuse(const Refusal& refusal, std::string_view logged) {
  shut(logged.empty() ? refusal.message : logged, &refusal);
}

void Client::kill() {
  if (server_ != nullptr) server_->close_reason = "admin forced disconnect";
  refuse("admin forced disconnect");
}

void Client::close(std::string_view reason) { shut(reason, nullptr); }

void Client::shut(std::string_view reason, const Refusal* refusal) {
  if (is_closed()) return;
  const Settings& settings = worker_.settings();
  if (settings.log_disconnections && !reason.empty()) {
    log_info("{} closing because: {} (age={}s)", label(), reason,
             elapsed(connected_at_, worker_.now()) / 1s);
  }
  if (refusal != nullptr && settings.log_pooler_errors) {
    log_warning("{} pooler error: {}", label(), refusal->message);
  }
  if (refusal != nullptr) count_error();
  const bool can_speak = server_ == nullptr || !server_->link().replies().mid_message();
  withdraw();
  state_ = State::Closed;
  if (login_) login_->abandon();
  if (server_ != nullptr) {
    if (cancelling()) server_->close_reason = "a cancel request may still arrive";
    clean_up_after_client(worker_, *std::exchange(server_, nullptr));
  }
  if (extras_ && extras_->subscribed) {
    ChannelListener::settle(worker_.proxy(), route_, {id(), &worker_, {}, {}});
  }
  if (is_console()) worker_.proxy().on_console_closed(id());
  if (route_) --route_->clients;
  if (!key_.bytes().empty()) worker_.revoke_key(key_);
  total_seat_ = {};
  database_seat_ = {};
  user_seat_ = {};
  worker_.clear_alarm(*this);
  worker_.set_alarm(*this, worker_.now() + kLinger);
  if (refusal == nullptr || !can_speak) return hang_up();
  // Whoever gets an error finds its cause in the log already.
  after_logged([self = shared_from_this(), error = *refusal]() mutable {
    Worker& worker = self->worker_;
    worker.post([self = std::move(self), error = std::move(error)] {
      if (self->fd() < 0) return;
      write_error(self->out(), "FATAL", error.code, error.message);
      self->hang_up();
    });
  });
}

void Client::hang_up() {
  end_output();
  detach();
}

void Client::count_error() {
  if (login_) return login_->count_failure();
  ++lane().stats[Stat::ClientErrors];
  if (state_ == State::Waiting) ++lane().stats[Stat::WaitFailures];
}

void Client::on_detached() {
  worker_.clear_alarm(*this);
  take_fd();
  worker_.forget(*this);
}

}  // namespace cistern
