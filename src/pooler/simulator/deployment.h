#pragma once

#include <algorithm>

#include "pooler/engine/pooler.h"
#include "pooler/simulator/simulated_environment.h"
#include "pooler/upgrade/handover.h"
#include "pooler/upgrade/takeover.h"

namespace cistern::simulator {

// One process: the product's Pooler, in an environment of its own.
class Process final : Handover::Process, Takeover::Process {
 public:
  Process(World& world, Network& network, ModelCluster& cluster, ConfigPtr config);

  // Runs `action` as its control thread, as a console command or a signal would.
  void steer(const std::function<void(Pooler&)>& action);

  void serve();
  bool serves() const { return serves_; }
  bool accepts() const { return serves_ && accepts_; }
  void accept(Fd socket);
  // Has `successor`, which is new, try to take over. It `refuses` at the last moment, if told to.
  void upgrade_to(Process& successor, bool refuses);
  bool is_upgrading() const { return handover_ != nullptr; }

  bool stopped() const { return pooler_->steering().mode().shutdown == Shutdown::Stopped; }
  void check_idle_servers(ModelCluster& cluster);
  void check_nothing_is_left();

 private:
  void stop_accepting(Callback<std::vector<ListeningSocket>> done) override;
  void on_committed() override { serves_ = false; }
  void on_caught_up(Duration /*took*/) override;
  bool has_predecessor() const override { return takeover_ && !takeover_->ended(); }
  void on_ended(std::expected<void, std::string> result) override;

  std::string objection() override { return refuses_ ? "it was told to stop" : ""; }
  void on_committed(std::vector<ListeningSocket> /*sockets*/) override;
  void on_result(std::expected<void, std::string> result) override;
  Successor* next_process() override { return handover_ ? handover_->successor() : nullptr; }

  World& world_;
  SimulatedEnvironment environment_;
  std::optional<Pooler> pooler_;
  std::unique_ptr<Takeover> takeover_;
  std::unique_ptr<Handover> handover_;
  bool serves_ = false;
  bool accepts_ = true;
  bool refuses_ = false;
};

// The pooler as its clients and its operator see it: one port, and one process after another.
class Deployment {
 public:
  Deployment(World& world, ModelCluster& cluster, ConfigPtr config);

  // The connection waits in the port's backlog until a process takes it.
  void connect(Socket& client);

  // Each of these goes to the process that serves, once one does.
  void steer(std::function<void(Pooler&)> action);
  void reload(ConfigPtr config);
  void upgrade();

  // Whether an order or an upgrade is still under way.
  bool is_busy() const;
  bool stopped() const { return std::ranges::all_of(processes_, &Process::stopped); }
  void check_idle_servers();
  void check_nothing_is_left();

 private:
  void when(std::function<bool(const Process&)> ready, std::function<void(Process&)> action,
            Duration delay = {});

  World& world_;
  ModelCluster& cluster_;
  Network network_{world_};
  ConfigPtr config_;  // as its file stands
  std::deque<Process> processes_;
  int pending_ = 0;
};

}  // namespace cistern::simulator
