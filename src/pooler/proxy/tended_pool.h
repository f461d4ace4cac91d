#pragma once

#include <deque>
#include <map>
#include <set>

#include "pooler/cluster/balance.h"
#include "pooler/proxy/hosts.h"
#include "pooler/proxy/server.h"

namespace cistern {

// A replication client's request for a server of its own.
struct ReplicationRequest {
  Replication kind;
  Parameters parameters;
  std::weak_ptr<void> client;  // the request lapses with it
  std::move_only_function<void(std::expected<Server*, Refusal>)> deliver;
};

// What the control thread keeps for one pool.
struct TendedPool {
  struct Owned {
    std::unique_ptr<Server> server;
    std::shared_ptr<Host> host;
    std::uint32_t timeline = 0;  // the host's, when it was dialled; 0 until that is known
    Permit permit;
    bool closing = false;  // a helper thread has its socket
  };
  // The one connection that is being opened.
  struct Dial {
    std::uint64_t id = 0;
    std::uint64_t generation = 0;
    std::shared_ptr<Host> host;
    std::size_t host_index = 0;
    std::uint32_t timeline = 0;
    Permit permit;
    std::optional<ReplicationRequest> request;
  };

  Permit::Quotas quotas(Host* host) {
    return {&quota, &route->database->servers, &route->user->servers,
            host != nullptr ? &host->budget : nullptr};
  }
  int live() const { return quota.used - quota.closing; }
  // Servers that pins and the listener keep, which do not come back when a transaction ends.
  int kept() const { return route->pool.pinned() + quota.listeners; }
  // A pool of 1 would deadlock if its listener took the only server.
  int room_for_listener() const { return quota.cap == 1 ? quota.listeners : 0; }
  // How far pins now let it exceed its size.
  int replacements() const { return std::min(route->pool.pinned(), settings.max_pinned_servers); }
  // The same, but falling only after a moment, so that brief pins do not cost a login each.
  int recent_replacements(Time now);
  int minimum() const;
  // Whether it spreads its servers over readers, and lends the one whose host has least to do.
  bool balances() const;
  std::vector<HostUse> host_uses() const;
  // Looks at the idle servers, the longest idle first, under the pool's lock.
  void for_each_idle(const std::function<void(Server&, const Owned&)>& visit);
  // Takes ownership of a server that is open and not idle.
  Server& own(std::unique_ptr<Server> server, std::shared_ptr<Host> host, Permit permit);

  std::shared_ptr<Route> route;
  std::optional<DatabaseConfig> database;  // empty once a reload has removed it
  std::shared_ptr<HostList> hosts;         // null with it
  PoolSettings settings;
  Quota quota;
  std::map<const Server*, Owned> servers;
  std::optional<Dial> dialing;
  std::deque<ReplicationRequest> replication;
  std::uint64_t generation = 0;  // a server dialled in an earlier one is out of date
  std::size_t next_host = 0;
  std::set<std::size_t> failed_hosts;  // in the present round of dials
  Time retry_at;
  Time down_since = kNever;  // while it waits for a server that has gone down
  Time rebalance_at;
  Time active_at;
  Time unstalling_until;  // until then it may keep one more server, for a listener's sake
  int peak_replacements = 0;
  Time peak_at;
  bool paused = false;
  bool vacated = false;  // see Vacating
  bool ever_connected = false;
};

using TendedPools = std::map<const Route*, TendedPool>;

}  // namespace cistern
