#include "pooler/frontend/after_loss.h"

#include "pooler/session/lost_transaction.h"

namespace cistern {
namespace {

// The client has seen nothing of its first batch.
AfterLoss recover_unseen(PendingRequest& request, const Server& server, ClientSession& client,
                         Buffer& unread, Time now) {
  // What ends the next host too may be the cause.
  if (server.identity.connected_at > std::exchange(request.lost_at, std::min(request.lost_at, now)))
    return AfterLoss::Disconnect;
  Attempt& attempt = request.attempt;
  const bool was_sent = attempt.unsent() < attempt.requests().size();
  attempt.rewind(client, unread);
  if (!was_sent) return AfterLoss::Rerun;

  KnowledgeStore& catalog = server.route->context.knowledge;
  const BatchFacts batch =
      BatchFacts::of(attempt.requests(), client, catalog.latest()->as_last_known(), nullptr, false);
  const bool commits_nothing = batch.begins && !batch.may_end;
  if (!batch.repeatable) {
    if (!commits_nothing) return AfterLoss::Disconnect;
    lose_transaction(client, false, false);
    return AfterLoss::CarryOn;
  }
  // The code may have been made to write a moment before, which the next server will show.
  if (batch.runs_code && !commits_nothing) {
    catalog.outdate();
    client.change_rare().rereads = true;
  }
  return AfterLoss::Rerun;
}

}  // namespace

bool may_outlive_server(const client_state::Linked& linked) {
  const PendingRequest* request = linked.request.get();
  return (request != nullptr &&
          (request->attempt.holds() || request->visit.is_between_batches())) ||
         linked.lease.link().survives_loss();
}

AfterLoss recover_from_loss(client_state::Linked& linked, ClientSession& client,
                            Transport& transport, Time now) {
  if (linked.request && linked.request->attempt.holds())
    return recover_unseen(*linked.request, *linked.lease, client, transport.in, now);
  Link& link = linked.lease.link();
  if (!link.survives_loss()) return AfterLoss::Disconnect;
  link.give_up_server(now);
  return AfterLoss::CarryOn;
}

}  // namespace cistern
