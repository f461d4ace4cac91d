#include "pooler/backend/borrower.h"

#include "pooler/backend/server.h"

namespace cistern {

void ServerRequest::require(const ServerNeeds& needs) {
  needs_ = &needs;
  picks = [](const Waiter& waiter, const PooledServer& server) {
    const Residue& residue = static_cast<const Server&>(server).session.residue;
    return static_cast<const ServerRequest&>(waiter).needs_->suits(residue);
  };
}

}  // namespace cistern
