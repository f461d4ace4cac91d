#include "pooler/frontend/exchange.h"

#include "pooler/backend/internal_query.h"
#include "pooler/frontend/migration.h"
#include "pooler/frontend/read_router.h"
#include "pooler/frontend/sql_events.h"
#include "pooler/routing/router.h"
#include "pooler/session/intake.h"
#include "pooler/session/lost_transaction.h"
#include "pooler/wire/writer.h"

namespace cistern {
namespace {

// For a request to reach a busy server's process, or for the error of its cancel to come back.
constexpr Duration kTimeToArrive = std::chrono::milliseconds(500);

// A brief wait adds nothing to the race that a direct connection has too.
bool may_be_overtaken(const PendingRequest& request, Time now) {
  const Duration waited = elapsed(request.since, request.sent_at);
  return elapsed(request.sent_at, now) < std::min(kTimeToArrive, 10 * waited);
}

Exchange::Outcome to_writer(WriterReason reason) {
  return {.kind = Exchange::Outcome::Kind::LeavesStandby, .writer_reason = reason};
}

}  // namespace

Exchange::Exchange(const Party& party, Lease lease, PendingRequest::Ptr request)
    : lease_(std::move(lease)), request_(std::move(request)) {
  CHECK(lease_->route->home_id == party.route()->id);
  Route::Shard& shard = party.shard();
  if (party.subscription != nullptr) party.subscription->begin_link(*lease_);
  lease_->used = true;
  if (request_) request_->visit.running = on_standby();
  lease_->link_to(party.borrower, party.session,
                  holds_replies() ? request_->attempt.replies() : party.transport.out(),
                  party.membership.replication == Replication::None ? shard.rules : own_rules(),
                  shard.stats);
  lease_->begin_metering(party.session, shard.rules, request_ ? request_->since : kNever);
  if (request_) {
    link().set_waiting_since(request_->since);
    request_->sent_at = request_->cancelled_at = kNever;
  }
  withholds_fatal_ = link().withhold_fatal();
}

void Exchange::resume(const Link::Rest& rest) {
  link().resume(rest);
  withholds_fatal_ = link().withhold_fatal();
}

Lease Exchange::end(const Party& party) {
  // A client that ends with its standby is not to hear of an error that the writer would not give.
  if (holds_replies() && withholds_fatal_ && request_->visit.running &&
      is_standbys_fault(request_->attempt.error(), request_->visit.batch)) {
    request_->attempt.replies().clear();
  }
  show_replies(party);
  return std::move(lease_);
}

bool Exchange::holds_back(const Party& party) const {
  return lease_->cancelling() || link().said_fatal() ||
         (party.subscription != nullptr && party.subscription->holds_server());
}

bool Exchange::update_flow(const Party& party) const {
  lease_->report_use(party.now());
  lease_->flush();
  lease_->set_reading(!party.transport.congested());
  return lease_->congested() || holds_back(party) || !link().needs_bytes() || batch_sent_;
}

// Requests

Exchange::Outcome Exchange::step(const Party& party) {
  using enum Outcome::Kind;
  if (lost_) return {};
  if (is_between_batches()) return step_on_standby(party);
  Buffer& in = party.transport.in;
  Link& its = link();
  batch_sent_ &= its.running() && !its.copying_in();
  if (in.empty() || lease_->congested() || holds_back(party) || batch_sent_) return settle(party);

  if (party.status.cancel_next && its.at_rest()) {
    show_replies(party);  // once the client has had the error, the request must never run
    party.cancel_buffered_request();
  }
  // In a live upgrade a pipeline goes one batch at a time, so that it comes to rest.
  const bool by_batch = party.is_moving() && party.membership.replication == Replication::None;
  const std::size_t batch =
      by_batch ? first_batch_size(in.view(), party.session.unread + its.streaming()) : 0;
  const bool analysed = request_ && std::exchange(request_->unsent, false);
  // A standby gets only what has been found fit for it.
  const std::size_t most = on_standby() ? request_->attempt.unsent()
                           : batch > 0  ? batch
                                        : in.size();
  const std::size_t used = its.from_client(in.view().substr(0, most), party.now(),
                                           analysed ? request_->facts.scan() : nullptr);
  in.consume(used);
  if (request_) {
    request_->attempt.note_sent(used);
    if (request_->sent_at == kNever) request_->sent_at = its.query_start();
  }
  if (used > 0) lease_->last_request = party.now();
  if (used > 0 && !its.running()) party.status.active_at = party.now();  // the link has answered
  // Or it would be left for a later request.
  if (used > 0 && std::exchange(party.status.cancel_next, false)) cancel(party, nullptr);
  if (its.reached_goodbye() && (!its.running() || its.copying_in())) return {Goodbye};
  batch_sent_ = batch > 0 && used == batch;
  const Outcome outcome = settle(party);
  return outcome.kind == Busy && batch_sent_ ? Outcome{Progress} : outcome;
}

// Between two batches of a transaction.
Exchange::Outcome Exchange::step_on_standby(const Party& party) {
  StandbyVisit& visit = request_->visit;
  if (visit.ticket || link().running() || holds_back(party) || !visit.transaction.is_open())
    return settle(party);
  if (party.gathers_batch()) return {};
  if (party.is_moving()) return to_writer(WriterReason::Transaction);
  const auto stays = party.services.reads.continue_transaction(
      party.standby_reader, party.session, party.route(), party.transport.in.view(), *request_);
  if (!stays) return to_writer(stays.error());
  if (holds_replies()) link().set_output(request_->attempt.replies());
  return {visit.running ? Outcome::Kind::Progress : Outcome::Kind::Busy};
}

Exchange::Outcome Exchange::on_pass(const Party& party,
                                    std::expected<StandbyPass, WriterReason> pass) {
  StandbyVisit& visit = request_->visit;
  visit.ticket.reset();
  if (pass && !answers_alike(*lease_, *party.route())) return to_writer(WriterReason::NoStandby);
  visit.running = pass && has_replayed(*lease_, pass->position);
  return visit.running ? Outcome{} : to_writer(pass ? WriterReason::Behind : pass.error());
}

// PostgreSQL ignores a cancel that overtakes its request. A client cannot allow for that when the
// request has waited here, so if that has only just left and then goes on, it is cancelled again.
void Exchange::cancel(const Party& party, CancelReceipt receipt) {
  if (link().can_cancel()) {
    if (runs_first_batch() && may_be_overtaken(*request_, party.now()))
      request_->cancelled_at = party.now();
    return lease_->cancel(std::move(receipt));
  }
  if (cancel_must_wait()) return early_cancels_.push_front(std::move(receipt));
  party.status.cancel_next |= peek_message(party.transport.in.view()) && !link().in_transaction();
}

// Replies

Exchange::Outcome Exchange::settle(const Party& party) {
  using enum Link::Result::Kind;
  if (lost_) return {};
  if (request_ && has_standby_failed(party)) return to_writer(WriterReason::StandbyFailed);
  if (!early_cancels_.empty() && !cancel_must_wait()) {
    for (CancelReceipt& receipt : std::exchange(early_cancels_, {}))
      cancel(party, std::move(receipt));
  }
  if (!link().events().empty()) act_on_events(party);

  const Link::Result result = link().settle(holds_back(party) || !lease_->in_step());
  if (result.kind == Busy) return {};
  if (on_standby() && result.broken() && result.kind != Cancelled && holds_replies())
    return to_writer(WriterReason::StandbyFailed);
  show_replies(party);
  if (result.kind == Refused) return {.kind = Outcome::Kind::Refused, .refusal = result.refusal};
  if (result.broken()) return give_back_requests(party, result);
  if (on_standby() && (result.kind == Kept || result.withheld_ready)) {
    if (result.withheld_ready) write_ready(party.transport.out(), 'I');
    return {.kind = Outcome::Kind::Unfit, .close_reason = "a read left state on a standby"};
  }
  return {result.kind == Kept ? Outcome::Kind::Kept : Outcome::Kind::Free, result.withheld_ready};
}

// Unless it has, this shows the replies that have been held for long enough.
bool Exchange::has_standby_failed(const Party& party) {
  const Link& its = link();
  Attempt& attempt = request_->attempt;
  StandbyVisit& visit = request_->visit;
  if (its.said_fatal() || its.broken() || visit.is_between_batches()) return false;
  const bool ended = attempt.unsent() == 0 && !its.running();
  if (visit.running && attempt.holds() && its.running() && is_stranded(*lease_, party.now()))
    return true;
  if (visit.running && is_standbys_fault(attempt.error(), visit.batch)) return ended;
  if (ended || (attempt.holds() && attempt.is_overdue())) show_replies(party);
  if (ended && std::exchange(visit.running, false)) {
    visit.transaction.note(visit.batch, its.status());
    party.services.reads.count_on_standby(*party.route(), visit);
  }
  return false;
}

void Exchange::show_replies(const Party& party) {
  if (!holds_replies()) return;
  request_->attempt.show(party.transport.out());
  link().set_output(party.transport.out());
}

void Exchange::act_on_events(const Party& party) {
  const RequestServices& services = party.services;
  for (Event& event : std::exchange(link().events(), {})) {
    // The new process knows every client, and will pass a signal back if it must.
    if (!party.is_moving() || !std::holds_alternative<event::Signal>(event))
      services.events.act_on(event, party.route(), *services.worker.config());
    if (party.is_moving()) services.successor->forward(std::move(event), party.route());
  }
}

Exchange::Outcome Exchange::give_back_requests(const Party& party, const Link::Result& result) {
  Buffer requests;
  requests.append(result.requests);
  requests.append(party.transport.in.view());
  party.transport.in.swap(requests);
  const bool cancelled = result.kind == Link::Result::Kind::Cancelled;
  party.status.cancel_next |= cancelled || lease_->cancelling();
  return {.kind = Outcome::Kind::Unfit,
          .close_reason = cancelled ? "cancelled while restoring a session" : kNotRestored};
}

PendingRequest::Ptr Exchange::leave_standby(const Party& party) {
  const bool reruns = holds_replies();
  PendingRequest::Ptr request = take_request();
  if (reruns) request->attempt.rewind(party.session, party.transport.in);
  if (!reruns && link().withholds_ready()) write_ready(party.transport.out(), 'I');
  party.status.cancel_next |= reruns && is_cancelled();
  request->visit.transaction.hand_to(party.session);
  if (!reruns || party.status.cancel_next || !party.session.rare().opening.empty()) request.reset();
  return request;
}

// Losing the server

bool Exchange::may_outlive_server() const {
  return withholds_fatal_ && (holds_replies() || is_between_batches() || link().survives_loss());
}

bool Exchange::note_loss() {
  if (request_) request_->visit.ticket.reset();
  return !std::exchange(lost_, true);
}

Exchange::Sequel Exchange::recover(const Party& party) {
  if (on_standby() && (holds_replies() || is_between_batches())) return Sequel::LeaveStandby;
  if (!holds_replies()) {
    if (!link().survives_loss()) return Sequel::Disconnect;
    link().give_up_server(party.now());
    return Sequel::CarryOn;
  }
  const Sequel sequel = recover_unseen(party);
  if (sequel != Sequel::Rerun) return sequel;
  request_->since = party.now();
  party.status.cancel_next |= is_cancelled();
  return party.status.cancel_next ? Sequel::CarryOn : sequel;
}

// The client has seen nothing of its first batch.
Exchange::Sequel Exchange::recover_unseen(const Party& party) {
  PendingRequest& request = *request_;
  ClientSession& client = party.session;
  // What ends the next host too may be the cause.
  if (lease_->identity.connected_at >
      std::exchange(request.lost_at, std::min(request.lost_at, party.now())))
    return Sequel::Disconnect;
  Attempt& attempt = request.attempt;
  const bool was_sent = attempt.unsent() < attempt.requests().size();
  attempt.rewind(client, party.transport.in);
  if (!was_sent) return Sequel::Rerun;

  KnowledgeStore& catalog = lease_->route->context.knowledge;
  const BatchFacts batch =
      BatchFacts::of(attempt.requests(), client, catalog.latest()->as_last_known(), nullptr, false);
  const bool commits_nothing = batch.begins && !batch.may_end;
  if (!batch.repeatable) {
    if (!commits_nothing) return Sequel::Disconnect;
    lose_transaction(client, false, false);
    return Sequel::CarryOn;
  }
  // The code may have been made to write a moment before, which the next server will show.
  if (batch.runs_code && !commits_nothing) {
    catalog.outdate();
    client.change_rare().rereads = true;
  }
  return Sequel::Rerun;
}

Deadline Exchange::deadline(const Clocks& clocks) const {
  const PoolSettings& limits = clocks.limits;
  const Link& its = link();
  Deadline next;
  next.consider(its.transaction_start(), limits.transaction_timeout, "transaction timeout");
  if (its.running()) {
    // What the pooler itself sends after a client's last reply has no start of its own.
    const Time start = its.query_start() != kNever ? its.query_start() : clocks.active_at;
    next.consider(start, limits.query_timeout, "query timeout");
    if (runs_first_batch()) next.consider(request_->cancelled_at, kTimeToArrive, nullptr);
    if (on_standby() && holds_replies())
      next.consider(std::max(lease_->last_request, looked_at_), kStrandedAfter, nullptr);
  } else if (its.in_transaction()) {
    next.consider(clocks.active_at, limits.idle_transaction_timeout, "idle transaction timeout");
  } else {
    next.consider(clocks.active_at, limits.client_idle_timeout, "client_idle_timeout");
  }
  add_hold_to(next);
  return next;
}

void Exchange::on_deadline(Time now) {
  looked_at_ = now;
  if (runs_first_batch() && now - kTimeToArrive >= request_->cancelled_at) {
    request_->cancelled_at = kNever;
    if (link().can_cancel()) lease_->cancel(nullptr);
  } else if (link().pins().has(Pin::Sequence)) {
    link().end_sequence_pin();
  }
}

void Exchange::add_hold_to(Deadline& next) const {
  // How long a client keeps its server after an INSERT, where code may read what that advanced.
  constexpr Duration kSequencePin = std::chrono::seconds(1);
  const Pins& pins = link().pins();
  if (pins.has(Pin::Sequence))
    next.consider(pins.cause(Pin::Sequence).since, kSequencePin, nullptr);
}

}  // namespace cistern
