#pragma once

#include "pooler/backend/lender.h"
#include "pooler/control/managed_pool.h"

namespace cistern {

// Asks each host that has a pool with pool_size = auto how many connections others have there, on
// one of that pool's servers. For the control thread.
class RoomWatch {
 public:
  RoomWatch(Loop& loop, ManagedPools& pools, Lenders& lenders)
      : loop_(loop), pools_(pools), lenders_(lenders) {}

  // Follows a change in the pools, their settings or their hosts.
  void mark_hosts(const Hosts& hosts);
  // Call several times a second, while this process is the one that opens servers.
  void tick();

 private:
  void ask(const ManagedPool& pool);
  void on_answer(const Route& route, std::string_view replies);

  Loop& loop_;
  ManagedPools& pools_;
  Lenders& lenders_;
};

}  // namespace cistern
