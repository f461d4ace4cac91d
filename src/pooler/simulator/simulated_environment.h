#pragma once

#include "pooler/environment/environment.h"
#include "pooler/simulator/model_cluster.h"
#include "pooler/simulator/simulated_loop.h"

namespace cistern::simulator {

// What one process has of the world: its threads, and the model's hosts to connect to.
class SimulatedEnvironment final : public Environment {
 public:
  SimulatedEnvironment(World& world, Network& network, ModelCluster& cluster);

  SimulatedLoop& control() { return control_; }
  SimulatedLoop& worker(int index) { return workers_[index]; }
  // Whether its host checks speak for the pooler. During an upgrade each process goes by its own.
  std::function<bool()> is_in_charge;

  Time now() override { return world_.now(); }
  Duration time_of_day() override { return world_.age(); }
  void fill_random(std::span<char> bytes) override;

  Loop& control_loop() override { return control_; }
  std::span<Loop* const> worker_loops() override { return loops_; }
  bool is_crowded() override { return false; }
  std::uint64_t memory_limit() override { return std::uint64_t{1} << 30; }
  void run_aside(Helper helper, Task work) override;
  int backlog(Helper /*helper*/) override { return backlog_; }
  void after_logged(Task then) override;

  Address local_address(int /*socket*/) override { return {}; }
  std::optional<PeerCredentials> peer_credentials(int /*socket*/) override { return std::nullopt; }
  bool may_keep_client(int /*socket*/, const Settings& /*settings*/) override { return true; }
  void close(Fd socket) override;

  // The configurations that it draws have no TLS, PAM, LDAP or peers.
  std::unique_ptr<Tls> accept_tls(const TlsContext& /*context*/) override { not_configured(); }
  std::optional<std::string> user_name(uid_t /*uid*/) override { not_configured(); }
  std::expected<void, std::string> check_password(const LdapOptions* /*ldap*/,
                                                  std::string_view /*user*/,
                                                  std::string_view /*password*/,
                                                  std::string_view /*remote_host*/) override {
    not_configured();
  }
  void forward_cancel(const PeerConfig& /*peer*/, std::string /*key*/, Time /*deadline*/,
                      ConfigPtr /*config*/, Callback<bool> /*done*/) override {
    not_configured();
  }
  ScramKeyCache& scram_keys() override { return keys_; }

  void dial(DialPlan plan, Callback<DialResult> done) override;
  void cancel_query(const ServerIdentity& server, ConfigPtr config, Callback<bool> done) override;
  void hang_up(Departure departure, ConfigPtr config, Task done) override;
  void cut_off(int socket) override;
  bool has_news(int socket) override { return network_.at(socket).readable(); }
  std::shared_ptr<HostProbe> make_host_probe() override;

 private:
  [[noreturn]] static void not_configured() {
    throw Violation("the pooler used what was not configured");
  }
  DialResult connect(const DialPlan& plan);
  void await_close(Backend& backend, Time give_up_at, Task done);

  World& world_;
  Network& network_;
  ModelCluster& cluster_;
  const bool keeps_reads_ = world_.one_in(2);
  SimulatedLoop control_{world_, network_, Loop::kControl, false};
  std::deque<SimulatedLoop> workers_;
  std::vector<Loop*> loops_;
  ScramKeyCache keys_;
  int backlog_ = 0;
};

}  // namespace cistern::simulator
