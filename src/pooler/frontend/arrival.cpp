#include "pooler/frontend/arrival.h"

#include "pooler/backend/worker.h"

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

}  // namespace cistern
