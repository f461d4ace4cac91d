#pragma once

#include "pooler/pool/pool.h"
#include "pooler/pool/quota.h"
#include "pooler/session/link.h"
#include "pooler/simulator/model_cluster.h"

namespace cistern::simulator {

class GlueClient;
class GluePooler;

// What a new server reports.
std::shared_ptr<const Parameters> default_parameters();

// Stands for proxy/server.cpp and errand.cpp: joins a simulated socket to a real Link.
class GlueServer final : public Socket, public PooledServer {
 public:
  GlueServer(World& world, GluePooler& pooler, std::uint64_t its_id, Backend& its_backend,
             std::size_t its_host, Permit permit);

  void link_to(GlueClient& client, ClientSession& its_session, const SessionRules& rules);
  // Each of these ends the link. A reset runs DISCARD ALL, and then releases the server.
  void release(int worker);
  void reset(int worker);
  void hang_up();
  // Ends the connection under whoever holds it.
  void cut_off();

  Link& link() { return link_; }
  const Residue& residue() const { return session_.residue; }
  bool in_step() const { return in_.empty() && !closed(); }
  bool counted() const { return permit_.has_value(); }

  Backend& backend;
  const std::size_t host;

 private:
  void on_data(std::string_view bytes) override;
  void on_closed() override;
  void on_drained() override;
  void end_reset();

  GluePooler& pooler_;
  std::optional<Permit> permit_;
  ServerSession session_;
  Link link_{session_, out()};
  Buffer in_;
  Stats stats_;
  GlueClient* client_ = nullptr;
  std::uint64_t last_client_ = 0;
  bool hanging_up_ = false;

  std::optional<int> resetting_for_;  // a worker
  ClientSession own_session_;
  Buffer own_replies_;
};

}  // namespace cistern::simulator
