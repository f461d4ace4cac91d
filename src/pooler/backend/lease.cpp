#include "pooler/backend/lease.h"

#include "pooler/backend/lender.h"

namespace cistern {

void Lease::release() {
  Server& server = take();
  server.lender().release(server);
}

}  // namespace cistern
