#pragma once

#include <map>

#include "pooler/backend/server.h"
#include "pooler/control/hosts.h"
#include "pooler/control/planner.h"

namespace cistern {

// A route's pool as the control thread has it: its configuration, its quota, and the servers that
// it owns, wherever they are.
class ManagedPool {
 public:
  struct Entry {
    std::unique_ptr<Server> server;
    std::shared_ptr<Host> host;
    std::uint32_t timeline = 0;  // the host's, when it was dialled; 0 until that is known
    Permit permit;
    bool closing = false;  // it has given up its socket
  };

  ManagedPool(RoutePtr route, Time now) : route_(std::move(route)), active_at_(now) {}

  void configure(const Config& config, const Hosts& hosts, bool paused);
  const RoutePtr& route() const { return route_; }
  Pool& pool() const { return route_->pool; }
  // Empty, like `hosts`, once a reload has removed it.
  const std::optional<DatabaseConfig>& database() const { return database_; }
  const std::shared_ptr<HostList>& hosts() const { return hosts_; }
  const PoolSettings& settings() const { return settings_; }
  bool paused() const { return paused_; }
  // Whether it may open servers on that one of its hosts now.
  bool may_use(std::size_t host) const;
  // Whether it spreads its servers over readers, and lends the one whose host has least to do.
  bool balances() const;

  // With pool_size = auto: how many servers it may have open, how many of them lent, and how many
  // it is about to need.
  void resize(int open, int lent, int expected = 0);
  // Tells its hosts if it has pool_size = auto.
  void mark_hosts() const;

  const Quota& quota() const { return quota_; }
  Permit::Quotas quotas(Host* host);
  int live() const { return quota_.used - quota_.closing; }
  int minimum() const;
  // While it is, it keeps no minimum; see Vacating.
  void set_vacated(bool vacated) { vacated_ = vacated; }

  // Takes ownership of a server that is open and not idle.
  Server& own(std::unique_ptr<Server> server, std::shared_ptr<Host> host, std::uint32_t timeline,
              Permit permit);
  // Gives it up, with its permit.
  std::unique_ptr<Server> disown(std::uint64_t id);
  std::map<std::uint64_t, Entry>& servers() { return servers_; }
  const std::map<std::uint64_t, Entry>& servers() const { return servers_; }
  // Those that are not closing.
  int count_under(const Quota& quota) const;
  // Those that are idle now, the longest idle first. With `quota`, only those that count in it.
  std::vector<IdleServer> idle_servers(const Quota* quota = nullptr) const;
  // Those that clients have, but have given nothing to do for a while.
  std::vector<const PooledServer*> unused_servers(Time now) const;

  // A dormant pool has no server, and need not be looked at often: a client that comes will ask for
  // one, and room that it waits for will be offered.
  bool is_dormant() const { return dormant_ && quota_.used == 0; }
  void set_dormant(bool dormant) { dormant_ = dormant; }
  void note_active(Time now) { active_at_ = now; }
  // Whether it has had nothing to do for long enough to be forgotten. Call it often.
  bool is_disused(const Config& config, bool dialling, Time retry_at, Time now);

 private:
  const RoutePtr route_;
  Quota quota_;
  Time active_at_;
  bool dormant_ = false;
  std::optional<DatabaseConfig> database_;
  std::shared_ptr<HostList> hosts_;
  PoolSettings settings_;
  int expected_ = 0;
  std::map<std::uint64_t, Entry> servers_;
  bool paused_ = false;
  bool vacated_ = false;
};

using ManagedPools = std::map<std::uint64_t, ManagedPool>;  // by their routes' ids

}  // namespace cistern
