#pragma once

#include "pooler/proxy/server_closer.h"

namespace cistern {

// Shares the quotas that span pools, a database's, a user's and a host's, for the supervisor.
class Rationing {
 public:
  Rationing(Proxy& proxy, TendedPools& pools, Hosts& hosts, ServerCloser& closer)
      : proxy_(proxy), pools_(pools), hosts_(hosts), closer_(closer) {}

  // Whether the pool could open a server on the host without taking one from anybody.
  bool has_spare_room(TendedPool& pool, Host& host);
  // Returns whether the shared quotas have room now. If not, it starts to make some; with `insist`,
  // even by taking a server from a pool that is using it.
  bool make_room(TendedPool& pool, Host& host, bool insist);
  // Starts to free one place in a quota. It is free when the evicted server has closed.
  void evict_for(TendedPool& pool, Quota& quota, bool insist);

  // The pools that wait for room: the smallest first, and then the one that has waited longest.
  std::vector<TendedPool*> starved();
  void satisfied(const TendedPool& pool);

  // Only a pool that has been noted can be made to give a server up.
  void note_new_server(TendedPool& pool) { holders_.insert(&pool); }
  // The pool is about to be destroyed.
  void forget(TendedPool& pool);

  // The setting that leaves no room for the pool to keep a listener, or null.
  const char* cap_against_listener(TendedPool& pool);
  // Ends the listeners that lowered caps leave no room for.
  void trim_listeners();
  // Follows a change in who listens for notifications, or in their hosts.
  void count_listeners();
  // Holds each host to max_connections_percent and max_idle_connections_percent.
  void trim_hosts();

 private:
  bool budget_has_room(Host& host);
  void trim(Host& host, int excess);
  // The pools that have servers. Under a tight cap they are few, however many pools wait.
  const std::set<TendedPool*>& holders();

  Proxy& proxy_;
  TendedPools& pools_;
  Hosts& hosts_;
  ServerCloser& closer_;
  std::set<TendedPool*> holders_;
  std::vector<TendedPool*> starved_;
  std::vector<std::weak_ptr<Route>> asked_to_yield_;
};

}  // namespace cistern
