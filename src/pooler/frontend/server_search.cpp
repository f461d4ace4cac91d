#include "pooler/frontend/server_search.h"

#include "pooler/backend/access.h"
#include "pooler/backend/shared_pipelines.h"
#include "pooler/frontend/read_router.h"
#include "pooler/routing/router.h"
#include "pooler/wire/writer.h"

namespace cistern {

PendingRequest::Ptr ServerSearch::analyse(const Party& party) {
  const Route::Shard& shard = party.shard();
  const ClientSession& session = party.session;
  const std::string_view bytes = party.transport.in.view();
  PendingRequest::Ptr request = PendingRequest::make(party.now());
  Attempt& attempt = request->attempt;
  const bool may_run_again = shard.rules.mode != PoolMode::Session && shard.rules.tracking &&
                             session.channels.empty() && session.rare().opening.empty();
  if (may_run_again && !attempt.begin(session, bytes) && routes_reads(shard) &&
      party.gathers_batch()) {
    return nullptr;
  }
  const bool may_share = party.status.access_checked && shares_pipelines(shard) &&
                         party.services.gate.may_share(party.asker());
  request->facts.analyse(session, shard.rules, attempt.holds() ? attempt.requests() : bytes,
                         may_share);
  request->unsent = true;
  return request;
}

void ServerSearch::begin(const Party& party) {
  ReadRouter& reads = party.services.reads;
  if (routes_reads(party.shard())) {
    // One that has turned a server down would forget why on a standby, and could come back for
    // ever.
    if (!party.status.access_checked || party.session.rare().needs) {
      reads.count_on_writer(*party.route(), WriterReason::SessionState);
    } else if (reads.send_to_gate(party.standby_reader, party.session, party.route(), *request_)) {
      return;
    }
  }
  dispatch(party);
}

void ServerSearch::on_pass(const Party& party, std::expected<StandbyPass, WriterReason> pass) {
  StandbyVisit& visit = request_->visit;
  visit.end();
  pass ? void(visit.pass = std::move(*pass))
       : party.services.reads.count_on_writer(*party.route(), pass.error());
  visit.deadline = party.now() + party.services.worker.settings().max_standby_wait;
  dispatch(party);
}

void ServerSearch::dispatch(const Party& party) {
  const auto& read = request_->facts.short_read;
  if (!read || !joins_pipeline(party, *read)) queue(party);
}

bool ServerSearch::joins_pipeline(const Party& party, const ShortRead& read) {
  Route::Shard& shard = party.shard();
  const RoutePtr& route = party.route();
  route->context.knowledge.refresh(shard.knowledge, party.now());
  const SqlEffects& effects = request_->facts.effects();
  const auto kind = read.kind(effects, *shard.knowledge, party.session, shard.rules);
  if (!kind) return false;
  if (read.bytes.size() == party.transport.in.size())
    request_->trial = SharedPipelines::history_key(*route, read);
  auto ticket = party.services.pipelines.join(
      party.shared_reader, route, request_->visit.pass,
      {party.session, read, *kind, effects.mentions, *shard.knowledge});
  if (ticket) request_->stage.emplace<SharedBatch::Ticket>(std::move(*ticket));
  return ticket.has_value();
}

bool ServerSearch::takes_shared_reply(const Party& party, std::string_view replies) {
  const StandbyVisit& visit = request_->visit;
  if (!visit.pass.standby) return true;
  if (const auto error = first_error(replies);
      error && is_standbys_fault(error->code, visit.batch)) {
    turn_to_writer(party, WriterReason::StandbyFailed);
    return false;
  }
  party.services.reads.count_on_standby(*party.route(), visit);
  return true;
}

void ServerSearch::turn_to_writer(const Party& party, WriterReason reason) {
  party.services.reads.count_on_writer(*party.route(), reason);
  request_->stage
      .emplace<AtGate>();  // its place is in the queue of a route that the pass keeps alive
  request_->visit.end();
  request_->trial = 0;
  queue(party);
}

void ServerSearch::queue(const Party& party, bool urgent) {
  const ClientSession& session = party.session;
  const GroupSpec group = party.services.gate.admit(party.asker(), *request_);
  const RoutePtr& standby = request_->visit.pass.standby;
  ServerRequest& its = request_->stage.emplace<ServerRequest>(standby ? *standby : *party.route(),
                                                              party.borrower, request_->since);
  its.listens = !session.channels.empty();
  its.takes_head_start = party.status.access_checked;
  const auto& needs = session.rare().needs;
  if (needs) its.require(*needs);
  party.services.lender.borrow(its, {session.rare().wants_server, session.settings.hash(), &group},
                               urgent || needs);
}

bool ServerSearch::takes_refusal(const Party& party) {
  if (!request_->visit.pass.standby) return true;
  turn_to_writer(party, WriterReason::NoStandby);
  return false;
}

bool ServerSearch::takes_server(const Party& party, Lease& lease) {
  party.services.gate.on_served(*request_, *place());
  if (!suits_standby(party, lease)) return false;
  const Route& route = *party.route();
  if (!party.status.access_checked &&
      (needs_access_check(party.services.worker, route, party.status.connected_at) ||
       denial_of_client(route, party.status.by_password))) {
    check_access_on(party, std::move(lease));
    return false;
  }
  party.status.access_checked = true;
  Stats& stats = party.shard().stats;
  ++stats[Stat::ServerAssignments];
  stats.observe(Stat::WaitTime, elapsed(request_->since, party.now()));
  return true;
}

// If not, the server is given up, and the search goes on.
bool ServerSearch::suits_standby(const Party& party, Lease& lease) {
  const Route& route = *party.route();
  if (lease->session.on_standby && !answers_alike(*lease, route)) {
    route.likeness == 0 ? lease.put_back() : lease.close("its defaults differ from the writer's");
    turn_to_writer(party, WriterReason::NoStandby);
    return false;
  }
  if (has_replayed(*lease, request_->visit.pass.position)) return true;
  lease.put_back();
  if (++request_->visit.misses > ReadRouter::kMostMisses) {
    turn_to_writer(party, WriterReason::Behind);
  } else {
    request_->stage.emplace<AtGate>();
    party.services.reads.return_to_gate(party.standby_reader, party.route(), *request_);
  }
  return false;
}

// The client queues again at the front, as the check may have the server replaced.
void ServerSearch::check_access_on(const Party& party, Lease lease) {
  auto resume = request_->stage.emplace<Lifetime>().guard([this, party] {
    party.status.access_checked = true;
    if (const auto denial = denial_of_client(*party.route(), party.status.by_password))
      return party.borrower.on_no_server(*denial);
    queue(party, true);
    party.transport.advance();
  });
  if (needs_access_check(party.services.worker, *party.route(), party.status.connected_at))
    return check_access(std::move(lease), std::move(resume));
  lease.put_back();
  resume();
}

PendingRequest::Ptr ServerSearch::take_request() {
  request_->stage.emplace<AtGate>();
  return std::move(request_);
}

Deadline ServerSearch::deadline(const Clocks& clocks) const {
  const PendingRequest& request = *request_;
  if (std::holds_alternative<AtGate>(request_->stage)) return {};
  if (is_shared()) return Deadline::while_running(clocks.limits, request.since);
  Deadline next = Deadline::while_queued(clocks.limits, request.since);
  if (place() == nullptr) return next;
  if (!request.told_of_wait)
    next.consider(request.since, clocks.settings.query_wait_notify, nullptr);
  if (request.shed_at < next.when) next = {request.shed_at};
  if (request.visit.pass.standby && request.visit.deadline < next.when)
    next = {request.visit.deadline};
  return next;
}

bool ServerSearch::on_deadline(const Party& party) {
  if (request_->visit.pass.standby && request_->visit.deadline <= party.now()) {
    turn_to_writer(party, WriterReason::NoStandby);
  } else if (request_->shed_at <= party.now()) {
    return party.services.gate.sheds(party.asker(), *request_, *place());
  } else {
    request_->told_of_wait = true;
    write_notice(party.transport.out(),
                 "No server connection available in postgres backend, client being queued");
  }
  return false;
}

}  // namespace cistern
