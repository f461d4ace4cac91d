#pragma once

#include "pooler/catalog/knowledge.h"
#include "pooler/cluster/host_group.h"
#include "pooler/session/process_registry.h"
#include "pooler/simulator/glue_client.h"

namespace cistern::simulator {

// Stands for the workers, the supervisor and the host checks of proxy/, for one real Pool, Quota
// and HostGroup. Workers take turns as the world decides, each between two calls to the pool.
class GluePooler {
 public:
  GluePooler(World& world, ModelCluster& cluster);

  GlueClient& accept(const SettingValues& startup);
  void set_paused(bool paused);
  // Draws new limits, and may retire every server.
  void reload();
  // Closes the servers, and stops once they have gone.
  void shut_down();
  bool all_clients_finished() const;
  void check_nothing_is_left();

  // For clients and servers
  Pool& pool() { return pool_; }
  PoolContext& context() { return context_; }
  const SessionRules& rules() const { return rules_; }
  Duration wait_timeout() const { return wait_timeout_; }
  int most_statements() const { return most_statements_; }
  void borrow(GlueClient& client, Pool::Wish wish);
  void release(GlueServer& server, int worker);
  void check_may_work(const Backend& backend) const;

 private:
  void give_back(GlueServer& server);
  void tick();
  void grow();
  void close_idle(const std::function<bool(GlueServer&)>& unwanted);
  void check_host(std::size_t host);
  void leave_unfit_hosts();

  World& world_;
  ModelCluster& cluster_;
  int workers_;
  SessionRules rules_;
  Duration wait_timeout_;
  int most_statements_ = 0;  // under any configuration so far
  KnowledgeStore knowledge_;
  ProcessRegistry processes_;
  PoolContext context_{knowledge_, processes_};
  Quota quota_;
  Pool pool_;
  Pool::Rules pool_rules_;
  std::optional<Permit> dialing_;
  std::vector<HostState> hosts_;
  HostGroup group_;
  std::uint32_t newest_timeline_ = 0;  // that a check has reported
  std::deque<GlueClient> clients_;
  std::deque<GlueServer> servers_;
  bool stopping_ = false;
};

}  // namespace cistern::simulator
