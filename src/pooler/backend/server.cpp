#include "pooler/backend/server.h"

#include "pooler/backend/lender.h"
#include "pooler/backend/reports.h"
#include "pooler/base/prefetch.h"
#include "pooler/log/log.h"
#include "pooler/session/server_version.h"

namespace cistern {

Server::Server(ServerIdentity its_identity, RoutePtr its_route, Replication kind)
    : Stream(Fd(), Pace::Bulk),
      identity(std::move(its_identity)),
      route(std::move(its_route)),
      replication(kind) {
  id = identity.id;
  session.settings = identity.defaults->settings;
  session.reported = identity.defaults->reported;
  set_constants();
}

void Server::set_constants() {
  const Defaults& defaults = *identity.defaults;
  session.id = id;
  session.pid = Reader(identity.cancel_key).u32();
  session.user = route->user->name;
  session.version = major_version(defaults.reported.find("server_version").value_or(""));
  session.has_plpgsql = defaults.has_plpgsql;
  session.pool = &route->context;
  session.on_standby = !route->standby.empty();
  session.baseline = defaults.baseline;
  session.defined_at_login = defaults.defined;
  settings_hash = session.settings.hash();
  has_definitions = !session.residue.defined.empty();
}

SavedServer Server::save() {
  return {take_socket(), std::string(in_.view()), std::move(session), last_request, idle_since,
          used};
}

void Server::restore(SavedServer saved) {
  put_socket(std::move(saved.socket));
  in_.append(saved.unread);
  session = std::move(saved.session);
  last_request = saved.last_request;
  idle_since = saved.idle_since;
  used = saved.used;
  set_constants();
}

void Server::enter(Lender& lender) {
  CHECK(lender_ == nullptr);
  lender_ = &lender;
  attach(lender.worker().loop());
}

void Server::link_to(Borrower& borrower, ClientSession& client, Buffer& to_client,
                     const SessionRules& rules, Stats& stats) {
  DCHECK(!cancelling());
  end_metering();  // a reset follows a client on the same lease
  borrower_ = &borrower;
  last_request = lender_->worker().now();
  received = 0;
  if (client.id != ClientSession::kBystander) awaited = false;
  stays_idle = false;
  heard = {};
  link_.begin(client, to_client, rules, stats);
  set_reading(true);
}

void Server::begin_metering(const ClientSession& client, const SessionRules& rules, Time since,
                            int waiters) {
  loan.used = true;
  if (replication != Replication::None) return;
  Worker& worker = lender_->worker();
  meter_.begin({&worker.queries(), &client, rules.translates(), elapsed(since, worker.now()),
                waiters, loan.group != nullptr ? &loan.group->incidents.errors : nullptr});
  link_.set_observer(&meter_);
  metered_ = true;
}

void Server::unlink() {
  borrower_ = nullptr;
  set_pinned(false);
  unused_since.store(kNever, std::memory_order_relaxed);
  end_metering();
}

void Server::end_metering() {
  if (!std::exchange(metered_, false)) return;
  link_.set_observer(nullptr);
  meter_.end(link_.broken(), lender_->worker().now());
  // Or, behind a lock, a pool that sizes itself would find that each further server does more work.
  loan.requests = std::max(loan.requests - meter_.take_timeouts(), 0);
}

// A multishot read saves a request for each reply, but costs a pass of the loop to take back. So it
// is for a server that seems set to stay.
void Server::note_passed_on() {
  constexpr int kLongStreak = 16;
  if (streak_ == kLongStreak - 1) set_pace(Pace::Chatty);
  streak_ = std::min(streak_ + 1, kLongStreak);
}

void Server::end_streak() {
  streak_ = 0;
  set_pace(Pace::Bulk);
}

void Server::leave() {
  CHECK(!cancelling() && !link_.has_head_start());
  unlink();
  end_streak();
  link_.end_streak();
  settings_hash = session.settings.hash();
  has_definitions = !session.residue.defined.empty();
  detach();
}

void Server::leave_to_close(const char* reason) {
  unlink();
  receipts_ = nullptr;
  close_reason = reason;
  abandon();
}

void Server::leave_frozen(Task done) {
  CHECK(!cancelling());
  unlink();
  route->pool.end_loan(*this, lender_->worker().now());
  on_frozen_ = std::move(done);
  freeze();
}

Departure Server::depart() {
  const bool between_messages = backlog() == 0 && link_.streaming() == 0;
  return {take_socket(), identity, !lost_ && link_.running() && cut_reason == nullptr,
          between_messages};
}

// The receipts go with the callback, as this server may be closed before that runs.
void Server::cancel(CancelReceipt receipt) {
  if (cancelling()) return receipts_->push_back(std::move(receipt));
  auto receipts = std::make_unique<std::vector<CancelReceipt>>(1, std::move(receipt));
  receipts_ = receipts.get();
  Worker& worker = lender_->worker();
  worker.environment().cancel_query(
      identity, worker.config(),
      worker.loop().callback(
          [&lender = *lender_, its_id = id, receipts = std::move(receipts)](bool arrived) mutable {
            receipts.reset();
            if (Server* server = lender.find(its_id)) server->on_cancel_done(arrived);
          }));
}

void Server::on_cancel_done(bool arrived) {
  if (std::exchange(receipts_, nullptr) == nullptr) return;
  if (!arrived) {
    log_warning("{} cancel request closing because: cancel_wait_timeout", label());
    close_reason = "a cancel request may still arrive";
  }
  borrower_->on_replies();
}

void Server::on_data(std::string_view bytes) {
  prefetch(*this);
  if (on_frozen_) return in_.append(bytes);
  if (borrower_ == nullptr) {
    close_reason = "unexpected data from an idle server";
    return;
  }
  Loop& loop = lender_->worker().loop();
  received += bytes.size();
  if (bytes.size() >= Loop::kChattyRead) end_streak();
  feed(in_, bytes, [&](std::string_view all) { return link_.from_server(all, loop.now()); });
  // PostgreSQL sends a large result 8 kB at a time.
  constexpr std::size_t kPiece = 8 << 10;
  if (bytes.size() >= kPiece && bytes.size() < Loop::kBulkRead && link_.running()) {
    loop.gathering().note_trickle();
  }
  borrower_->on_replies();
}

// The process that gets a frozen one finds the end for itself.
void Server::on_closed(int /*error*/) {
  if (on_frozen_) return;
  lost_ = true;
  borrower_ != nullptr ? borrower_->on_server_lost() : leave_to_close("server conn crashed?");
}

void Server::on_drained() {
  if (borrower_ != nullptr) borrower_->on_server_drained();
}

void Server::on_detached() {
  Lender& lender = *std::exchange(lender_, nullptr);
  lender.forget(*this);
  on_frozen_ ? std::exchange(on_frozen_, nullptr)() : lender.give_back(*this);
}

std::string Server::label() const {
  return server_label(id, route->database->name, route->user->name,
                      identity.endpoint.address.text());
}

std::string Server::host_text() const {
  const auto& [host, address] = identity.endpoint;
  return host.contains(':') ? fmt::format("[{}]:{}", host, address.port())
                            : fmt::format("{}:{}", host, address.port());
}

void Server::describe(ConnectionInfo& info) const {
  info.request_time = last_request;
  info.prepared_statements = session.statements.copies.size();
  info.unread_bytes = in_.size();
  info.unsent_bytes = backlog();
  if (cancelling() && !link_.running()) info.state = "being_canceled";
  if (borrower_ != nullptr) borrower_->describe_link(info);
}

}  // namespace cistern
