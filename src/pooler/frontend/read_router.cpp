#include "pooler/frontend/read_router.h"

#include "pooler/backend/internal_query.h"
#include "pooler/routing/router.h"

namespace cistern {

std::expected<void, WriterReason> ReadRouter::judge(const ClientSession& client, Route& route,
                                                    PendingRequest& request,
                                                    const SqlEffects* first_scan) {
  if (!request.attempt.holds())
    return std::unexpected(client.channels.empty() ? WriterReason::Incomplete
                                                   : WriterReason::SessionState);
  Route::Shard& shard = worker_.shard(route);
  StandbyVisit& visit = request.visit;
  route.context.knowledge.refresh(shard.knowledge, worker_.now());
  visit.batch = BatchFacts::of(request.attempt.requests(), client, *shard.knowledge, first_scan,
                               visit.transaction.is_open());
  const auto consistency = choose_standby(visit.batch, client, route, shard);
  if (!consistency) return std::unexpected(consistency.error());
  if (!visit.transaction.has_room_for(visit.batch))
    return std::unexpected(WriterReason::Transaction);
  // The new process may have acknowledged commits by now.
  if (worker_.mode().handover == HandoverPhase::Moving)
    return std::unexpected(WriterReason::NoPosition);
  visit.consistency = *consistency;
  visit.deadline = worker_.now() + worker_.settings().max_standby_wait;
  return {};
}

bool ReadRouter::send_to_gate(StandbyReader& reader, const ClientSession& client,
                              const RoutePtr& route, PendingRequest& request) {
  if (!client.rare().opening.empty()) return false;  // it was counted when it left its last server
  const auto admitted = judge(client, *route, request, request.facts.scan());
  admitted ? return_to_gate(reader, route, request) : count_on_writer(*route, admitted.error());
  return admitted.has_value();
}

void ReadRouter::return_to_gate(StandbyReader& reader, const RoutePtr& route,
                                PendingRequest& request) {
  StandbyVisit& visit = request.visit;
  if (!visit.transaction.is_open()) visit.pass = {};
  gates_.of(route).enter(visit.ticket.emplace(reader, visit.consistency, visit.deadline,
                                              visit.pass.standby.get(), visit.batch.begins));
}

std::expected<void, WriterReason> ReadRouter::continue_transaction(StandbyReader& reader,
                                                                   const ClientSession& client,
                                                                   const RoutePtr& route,
                                                                   std::string_view bytes,
                                                                   PendingRequest& request) {
  const auto first = peek_message(bytes);
  if (!first || (!first->whole() && first->valid() && first->size <= Attempt::kLongest)) return {};
  request.attempt.begin(client, bytes);
  if (const auto admitted = judge(client, *route, request, nullptr); !admitted) return admitted;
  request.visit.running = !request.visit.batch.reads;
  if (!request.visit.running) return_to_gate(reader, route, request);
  return {};
}

void leave_standby_server(Lease lease) {
  const Link& link = lease.link();
  if (!link.can_be_left() || !lease->in_step() || lease->cancelling())
    return lease.close("its read has gone to the writer");
  link.in_transaction() ? reset_server(std::move(lease), "ROLLBACK") : lease.release();
}

}  // namespace cistern
