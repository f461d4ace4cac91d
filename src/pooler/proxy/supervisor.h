#pragma once

#include <deque>
#include <map>

#include "pooler/proxy/reports.h"
#include "pooler/proxy/server.h"

namespace cistern {

class Proxy;

// A replication client's request for a server of its own.
struct ReplicationRequest {
  Replication kind;
  Parameters parameters;
  std::weak_ptr<void> client;  // the request lapses with it
  std::move_only_function<void(std::expected<Server*, Refusal>)> deliver;
};

// Decides when servers are opened and closed, and owns them. It runs on the control thread alone,
// which makes every limit exact with no lock, and keeps all of this off the query path.
class Supervisor {
 public:
  explicit Supervisor(Proxy& proxy) : proxy_(proxy) {}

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

  void request_replication(const std::shared_ptr<Route>& route, ReplicationRequest request);
  void set_listening(const std::shared_ptr<Route>& route, bool listening);

  // Those that are open, opening or closing; an empty name means every database.
  int count_servers(std::string_view database, bool only_retired = false) const;
  // What can be said of each server without asking the worker that holds it.
  std::vector<ConnectionInfo> describe_servers();
  bool is_dialing(const Route& route) const;

 private:
  struct Owned {
    std::unique_ptr<Server> server;
    Permit permit;
  };
  struct Tended {
    std::shared_ptr<Route> route;
    std::optional<DatabaseConfig> database;  // empty once a reload has removed it
    PoolSettings settings;
    Quota quota;
    std::map<const Server*, Owned> servers;
    std::optional<Permit> dialing;
    std::deque<ReplicationRequest> replication;
    std::uint64_t generation = 0;  // a server dialled in an earlier one is out of date
    std::size_t next_host = 0;
    Time retry_at;
    Time active_at;
    Time unstalling_until;  // until then it may keep one more server, for a listener's sake
    bool paused = false;
    bool ever_connected = false;

    Permit::Quotas quotas() { return {&quota, &route->database->servers, &route->user->servers}; }
    int live() const { return quota.used - quota.closing; }
    int minimum() const;
  };

  Tended& tended(const std::shared_ptr<Route>& route);
  void configure(Tended& pool);
  void grow(Tended& pool);
  bool make_room(Tended& pool, bool insist);
  bool evict_for(Tended& pool, Quota& quota, bool insist);
  void dial_for(Tended& pool, std::optional<ReplicationRequest> request);
  void on_dialed(Tended& pool, OpenedServer opened, std::uint64_t generation,
                 std::optional<ReplicationRequest> request);
  void on_dial_failed(Tended& pool, const DialError& error);
  void close_idle(Tended& pool, const std::function<const char*(Server&)>& reason);
  void expire_idle(Tended& pool, bool look_at_sockets);
  bool is_disused(Tended& pool) const;

  Proxy& proxy_;
  std::map<const Route*, Tended> pools_;
  std::deque<const Route*> starved_;  // by a database's or user's quota, the longest first
  Time sockets_checked_at_;
};

}  // namespace cistern
