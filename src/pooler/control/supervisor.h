#pragma once

#include "pooler/backend/reports.h"
#include "pooler/control/host_monitor.h"
#include "pooler/control/opener.h"
#include "pooler/control/room_watch.h"
#include "pooler/control/sizer.h"
#include "pooler/control/vacating.h"

namespace cistern {

// A server as a new process is first told of it.
struct ServerOutline {
  ServerIdentity identity;
  RoutePtr route;
  Replication replication = Replication::None;
  std::uint32_t timeline = 0;
};

// Owns the servers, and has them opened and closed as the configuration, the pools and the hosts
// require. It runs on the control thread alone, which makes every limit exact with no lock, and
// keeps all of this off the query path.
class Supervisor final : public Supervision {
 public:
  // `config` is the control thread's, and is read as it stands.
  Supervisor(Environment& environment, const ConfigPtr& config, Directory& directory, IdSource& ids,
             Lenders& lenders);

  // For any thread
  void take_back(Server& server) override;
  void want_server(RoutePtr route) override;
  void want_replication_server(RoutePtr route, ReplicationRequest request) override;
  void retry_logins(RoutePtr route) override;
  void begin_listening(RoutePtr route, Callback<std::optional<Refusal>> answer) override;
  void review_listening(RoutePtr route, Callback<Refusal> refuse) override;
  void end_listening(RoutePtr route) override;
  void vacate(RoutePtr issuer, std::string dbname) override;

  // For the control thread

  struct Orders {
    bool opens_servers = false;
    bool paused = false;    // every database
    bool draining = false;  // likewise, and for good: nobody may wait for a server
  };
  const Orders& orders() const { return orders_; }
  // Follows these, and any change in which databases are paused.
  void follow(Orders orders);
  // Follows a change of configuration. Returns the databases in use that it has removed.
  std::vector<std::string> reconfigure(const ActiveConfig& before);
  // Applies lifetimes and idle timeouts, and looks at every pool. Call it several times a second.
  void sweep();

  // Marks the servers that `which` picks, to be closed as soon as they are free.
  void retire(const std::function<bool(const Server&)>& which, const char* reason);
  // The same for all of a route's, which then starts afresh.
  void reconnect(const RoutePtr& route, const char* reason);

  // Those that are open, opening or closing; an empty name means every database.
  int count_servers(std::string_view database, bool only_retired = false) const;
  // What can be said of each server without asking the worker that holds it.
  std::vector<ConnectionInfo> describe_servers();
  bool is_dialling(const Route& route) const { return opener_.is_dialling(route); }
  // The pool's settings, with the size that is now in force.
  PoolSettings settings_of(const Route& route) const;
  const Sizer& sizer() const { return sizer_; }
  void stop_sizing() { sizer_.stop(); }
  Hosts& hosts() { return hosts_; }

  // The old process in a live upgrade

  // Lists the servers. From now on `on_gone`, if set, is told of each that has been closed.
  std::vector<ServerOutline> outline(std::function<void(std::uint64_t server)> on_gone);
  // From now on no pool lends anything. `take` gets each server that is idle or comes back.
  void hand_over(std::function<void(Server&)> take);
  void stop_checking_hosts() { monitor_.stop(); }
  std::unique_ptr<Server> disown(Server& server) { return managed(server.route).disown(server.id); }

  // The new process

  // Counts a server that is still with the old process. Either `receive` or `give_up_on` follows.
  Server& expect(ServerOutline outline);
  void receive(Server& server, SavedServer saved);
  void give_up_on(Server& server);
  // Counts a listener that the old process had let in.
  void expect_listener(const RoutePtr& route) { count_listener(managed(route), 1); }
  // Follows a change to the hosts' states from outside.
  void on_hosts_restored() { monitor_.configure(); }

 private:
  ManagedPool& managed(const RoutePtr& route);
  void configure_hosts(const ActiveConfig* before);
  void configure(ManagedPool& pool);
  void on_gone(ManagedPool& pool, std::uint64_t server);
  void follow_hosts(const HostList& list);
  void follow_reload(const Host& host);
  void start_afresh(ManagedPool& pool);
  void shrink(ManagedPool& pool, bool look_at_sockets);
  void count_listener(ManagedPool& pool, int change);

  Environment& environment_;
  Loop& loop_;
  const ConfigPtr& config_;
  Directory& directory_;
  Lenders& lenders_;
  Hosts hosts_;
  ManagedPools pools_;
  HostMonitor monitor_;
  Closer closer_;
  SharedLimits limits_{config_, pools_, hosts_, closer_};
  Opener opener_;
  Vacating vacating_{pools_, closer_};
  Sizer sizer_{environment_, pools_, limits_, opener_};
  RoomWatch room_watch_{loop_, pools_, lenders_};
  Orders orders_;
  bool has_served_ = false;  // until then a live upgrade may replace all that is known of hosts
  Time sockets_checked_at_;
  std::function<void(std::uint64_t)> on_gone_;
  std::function<void(Server&)> successor_;
};

}  // namespace cistern
