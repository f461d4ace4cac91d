#pragma once

#include "pooler/proxy/host_watch.h"
#include "pooler/proxy/reports.h"
#include "pooler/proxy/server_opener.h"
#include "pooler/proxy/vacating.h"

namespace cistern {

// Owns the servers, and has them opened and closed as the configuration, the pools and the hosts
// require. It runs on the control thread alone, which makes every limit exact with no lock, and
// keeps all of this off the query path.
class Supervisor {
 public:
  explicit Supervisor(Proxy& proxy);

  // Opens a server for the route if it needs one and may have one.
  void tend(const std::shared_ptr<Route>& route);
  // Applies lifetimes and idle timeouts, and tends every route. Call it several times a second.
  void sweep();
  // Follows a change of configuration, of a pause, or of the way of shutting down.
  void reconfigure(const Runtime* before);

  // Closes a server that no worker or pool holds, for its `close_reason`.
  void close(Server& server);
  // Marks the servers that `which` picks, to be closed as soon as they are free.
  void retire(const std::function<bool(const Server&)>& which, const char* reason);
  // The same for all of a route's, which then starts afresh.
  void reconnect(const std::shared_ptr<Route>& route, const char* reason);
  void retry_logins(const std::shared_ptr<Route>& route);

  // See Vacating.
  void vacate(const std::shared_ptr<Route>& issuer, const std::string& dbname);

  // For a live upgrade, in which only one of the two processes may open servers.
  void allow_dials(bool allowed) { opener_.allow_dials(allowed); }
  // Owns and counts a server that the old process opened.
  Server& adopt(std::unique_ptr<Server> server);

  void request_replication(const std::shared_ptr<Route>& route, ReplicationRequest request);
  // Why the route may not keep a server for LISTEN, if it may not.
  std::optional<Refusal> refuse_listening(const std::shared_ptr<Route>& route);
  void set_listening(const std::shared_ptr<Route>& route, bool listening);

  // Those that are open, opening or closing; an empty name means every database.
  int count_servers(std::string_view database, bool only_retired = false) const;
  // What can be said of each server without asking the worker that holds it.
  std::vector<ConnectionInfo> describe_servers();
  bool is_dialing(const Route& route) const;
  const Hosts& hosts() const { return hosts_; }

 private:
  friend struct Handover;

  TendedPool& tended(const std::shared_ptr<Route>& route);
  void configure_hosts(const Runtime* before);
  void configure(TendedPool& pool);
  void follow_hosts(const HostList& list);
  bool is_disused(TendedPool& pool) const;

  Proxy& proxy_;
  Hosts hosts_;
  TendedPools pools_;
  HostWatch watch_;
  ServerCloser closer_;
  Rationing rationing_{proxy_, pools_, hosts_, closer_};
  ServerOpener opener_{proxy_, pools_, rationing_};
  Vacating vacating_{pools_, closer_};
  bool knows_hosts_ = false;
  Time sockets_checked_at_;
};

}  // namespace cistern
