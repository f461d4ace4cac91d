#pragma once

#include "pooler/control/closer.h"
#include "pooler/control/room_queue.h"

namespace cistern {

// Shares the quotas that span pools: a database's, a user's and a host's.
class SharedLimits {
 public:
  SharedLimits(const ConfigPtr& config, ManagedPools& pools, Hosts& hosts, Closer& closer)
      : config_(config), pools_(pools), hosts_(hosts), closer_(closer) {}

  // Its budget, as the configuration now has it.
  const Quota& budget_of(Host& host) const;
  bool is_learning_budget(const Host& host) const;

  // Notes that the pool waits for room, and starts to free a place as `growth` asks. That is free
  // when the evicted server has closed.
  void make_room(ManagedPool& pool, const Growth& growth);
  static const Quota* quota_in_the_way(ManagedPool& pool, const Growth& growth);
  // The pool does not wait for room, or no longer.
  void satisfy(const ManagedPool& pool);
  // Offers the room that `giver` may have left to the pools that wait for it, in their order.
  void offer_room(ManagedPool& giver, const std::function<void(ManagedPool&)>& grow);
  // The same under every quota, for room that has come in any other way.
  void offer_room(const std::function<void(ManagedPool&)>& grow);
  // Only a pool that has been noted can be made to give a server up.
  void note_holder(ManagedPool& pool) { holders_.emplace(pool.route()->id, &pool); }
  // The pool is about to be destroyed.
  void forget(const ManagedPool& pool);

  // The setting that leaves no room for the pool to keep a listener, or null.
  const char* cap_against_listener(const ManagedPool& pool) const;
  // The same for a listener that has no server yet, and whose subscribers keep every place while
  // they wait for it.
  const char* cap_filled_by_subscribers(const ManagedPool& pool, Time now) const;
  // Follows a change in who listens for notifications, or in their hosts.
  void count_listeners();
  // Ends the listeners that lowered caps leave no room for.
  void trim_listeners();
  // Holds each host to max_connections_percent and max_idle_connections_percent.
  void trim_hosts(Time now);

 private:
  const char* find_cap(const ManagedPool& pool,
                       const std::function<bool(const Quota&)>& is_full) const;
  void evict_for(const ManagedPool& pool, const Quota& quota, const Growth& growth);

  const ConfigPtr& config_;
  ManagedPools& pools_;
  Hosts& hosts_;
  Closer& closer_;
  // Each by its route's id. Under a tight cap the holders are few, however many pools wait.
  std::map<std::uint64_t, ManagedPool*> holders_;
  std::map<std::uint64_t, ManagedPool*> asked_to_yield_;
  RoomQueue starved_;
};

}  // namespace cistern
