#pragma once

#include "pooler/proxy/tended_pool.h"

namespace cistern {

class Proxy;

// Ends server connections, for the supervisor. A reason is static text.
class ServerCloser {
 public:
  // `on_room` is called when one of a pool's permits has been given up.
  ServerCloser(Proxy& proxy, std::function<void(TendedPool&)> on_room)
      : proxy_(proxy), on_room_(std::move(on_room)) {}

  using Reason = std::function<const char*(Server&)>;  // null spares the server

  // Closes a server that no worker or pool holds, for its `close_reason`.
  void close(TendedPool& pool, Server& server);
  void close_idle(TendedPool& pool, const Reason& reason);
  // Marks servers to be closed as soon as they are free.
  void retire(TendedPool& pool, const Reason& reason);
  // Applies lifetimes, idle timeouts and lowered limits.
  void expire_idle(TendedPool& pool, bool look_at_sockets);

  // Retires the servers of hosts that are no longer fit, and cuts those of hosts that are deposed
  // or lost, even in a transaction.
  void leave_unfit_hosts(TendedPool& pool);
  // Closes one server if a client waits for another kind, which the pool has no room to open.
  void replace_unsuitable(TendedPool& pool);
  // Closes one server of a reader that has more than its share, so that the next opens elsewhere.
  void rebalance(TendedPool& pool);

 private:
  Proxy& proxy_;
  std::function<void(TendedPool&)> on_room_;
};

}  // namespace cistern
