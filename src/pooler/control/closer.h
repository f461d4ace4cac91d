#pragma once

#include "pooler/backend/lender.h"
#include "pooler/control/managed_pool.h"

namespace cistern {

// Ends server connections. A reason is static text.
class Closer {
 public:
  // `on_closed` is called when a server has ended, and its permit has been given up.
  Closer(Environment& environment, const ConfigPtr& config, Lenders& lenders,
         std::function<void(ManagedPool&, std::uint64_t server)> on_closed)
      : environment_(environment),
        config_(config),
        lenders_(lenders),
        on_closed_(std::move(on_closed)) {}

  // Closes a server that no worker or pool holds, for its `close_reason`.
  void close(ManagedPool& pool, Server& server);
  // Closes those of the plan that are still idle.
  void close_idle(ManagedPool& pool, std::span<const Closing> plan);
  void close_all_idle(ManagedPool& pool, const char* reason);

  // Marks servers to be closed as soon as they are free. Null spares one.
  void retire(ManagedPool& pool,
              const std::function<const char*(const ManagedPool::Entry&)>& reason);
  // Retires the servers of hosts that are no longer fit, and cuts those of hosts that are deposed
  // or lost, even in a transaction.
  void leave_unfit_hosts(ManagedPool& pool);

 private:
  void close_idle_for(ManagedPool& pool,
                      const std::function<const char*(const PooledServer&)>& reason);

  Environment& environment_;
  const ConfigPtr& config_;
  Lenders& lenders_;
  std::function<void(ManagedPool&, std::uint64_t)> on_closed_;
};

}  // namespace cistern
