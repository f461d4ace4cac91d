#include "pooler/frontend/arrival.h"

#include "pooler/backend/lender.h"

namespace cistern {

Arrival::Arrival(Worker& worker, Predecessor& predecessor, std::uint64_t client)
    : worker_(worker), predecessor_(predecessor), client_(client) {
  worker.directory().add_absent_clients(1);
}

void Arrival::cancel(CancelReceipt receipt) {
  if (undone_.cancels.empty()) predecessor_.cancel(client_);
  undone_.cancels.push_back(std::move(receipt));
}

void Arrival::disconnect(const Refusal& refusal) {
  if (!undone_.refusal) predecessor_.disconnect(client_, undone_.refusal.emplace(refusal));
}

Arrival::Undone Arrival::end() {
  // The old process may have acknowledged its commits.
  worker_.directory().note_write(worker_.index());
  worker_.directory().add_absent_clients(-1);
  return std::move(undone_);
}

void Arrival::unpack(SavedClient& saved, const Party& party) {
  party.transport.put_socket(std::move(saved.socket));
  party.transport.attach(party.services.worker.loop());
  party.transport.in.append(saved.unread);
  saved.session.pid = party.session.pid;
  saved.session.tls = party.session.tls;
  saved.session.reported_at_login = party.session.reported_at_login;
  party.session = std::move(saved.session);
  party.status.active_at = saved.active_at;
  party.status.cancel_next = saved.cancel_next;
  party.status.access_checked = saved.access_checked;
}

Lease Arrival::lease_of(Server& server, const Party& party) {
  const GroupSpec group =
      party.services.gate.admit(party.asker(), *PendingRequest::make(party.now()));
  server.route->pool.begin_loan(server, group, party.now());
  return party.services.lender.adopt(server);
}

}  // namespace cistern
