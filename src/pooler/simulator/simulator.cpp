#include "pooler/simulator/simulator.h"

#include "common/sql_shape.h"
#include "pooler/simulator/application.h"

namespace cistern::simulator {
namespace {

using namespace std::chrono_literals;

class Simulation {
 public:
  explicit Simulation(World& world) : world_(world) {}

  void run() {
    const bool is_crowded = shape_.shares_pipelines || shape_.queues_transactions;
    for (int clients = is_crowded ? 8 : world_.between(2, 6); clients > 0; --clients) {
      Application& application = applications_.emplace_back(
          world_, fmt::format("c{}", applications_.size() + 1), shape_, pooler_, cluster_);
      world_.within(world_.one_in(6) ? 100ms : 10ms, [&application] { application.start(); });
    }
    for (int faults = world_.between(0, 4); faults > 0; --faults)
      once_serving([this] { cause_fault(); });
    for (int count = shape_.has_listeners ? world_.between(1, 30) : 0; count > 0; --count)
      once_serving([this] { cluster_.notify(); });
    for (int count = shape_.reads_from_standbys ? world_.between(0, 40) : 0; count > 0; --count)
      once_serving([this] { cluster_.commit(); });
    stop_when_finished();
    while (world_.step()) require(world_.age() < 60s, "the pooler never came to a stop");
    require(pooler_.stopped(), "a process is still running");
    pooler_.check_nothing_is_left();
  }

 private:
  void later(Duration longest, Task action) {
    ++pending_;
    world_.within(longest, [this, action = std::move(action)]() mutable {
      --pending_;
      action();
    });
  }

  // Mostly: the pooler needs two rounds of host checks before it opens a server.
  void once_serving(Task action) {
    if (world_.one_in(6)) return later(100ms, std::move(action));
    ++pending_;
    world_.after(100ms, [this, action = std::move(action)]() mutable {
      --pending_;
      later(world_.one_in(2) ? 100ms : 30ms, std::move(action));
    });
  }

  void cause_fault() {
    switch (world_.between(0, 14)) {
      case 0: return cluster_.kill_a_backend();
      case 1:
      case 7:
      case 8: return cluster_.fail_primary();
      case 11: return cluster_.pause_replay();
      case 2: return cluster_.change_catalog();
      case 3: return reload();
      case 4: return pause();
      case 5: return reconnect();
      case 6: return suspend();
      case 9:
      case 10: return block();
      default: return pooler_.upgrade();
    }
  }

  void reload() {
    world_.count(Count::Reloads);
    world_.excuse(kListenerLost);  // by a lowered cap
    pooler_.reload(draw_config(world_, shape_, cluster_));
  }

  void pause() {
    const std::string database = world_.one_in(2) ? database_name(0) : "";
    const bool kills = world_.one_in(4);
    world_.count(Count::Pauses);
    world_.excuse(kListenerLost);
    if (kills) world_.excuse("database killed");
    ++pending_;
    pooler_.steer([this, database, kills](Pooler& pooler) {
      --pending_;
      world_.note("the pooler", kills ? "kills its clients" : "pauses");
      pooler.steering().set_paused(database, true);
      if (kills) pooler.workers().disconnect_clients(database, "database killed");
      later(40ms, [this, database] {
        pooler_.steer([database](Pooler& next) { next.steering().set_paused(database, false); });
      });
    });
  }

  void block() {
    pooler_.steer([this](Pooler& pooler) {
      world_.note("the pooler", "blocks a query");
      pooler.steering().set_blocks({fingerprint_sql(kExpendable)});
    });
  }

  void reconnect() {
    world_.excuse(kListenerLost);
    pooler_.steer([this](Pooler& pooler) {
      world_.note("the pooler", "reconnects");
      for (const RoutePtr& route : pooler.directory().routes()) {
        if (route != pooler.directory().console())
          pooler.supervisor().reconnect(route, kConfigurationChanged);
      }
    });
  }

  void suspend() {
    pooler_.steer([this](Pooler& pooler) {
      world_.note("the pooler", "is suspended");
      pooler.steering().set_suspended(true);
      later(20ms,
            [this] { pooler_.steer([](Pooler& same) { same.steering().set_suspended(false); }); });
    });
  }

  // Every fault ends, and every client's work does, so one that is still there has been forgotten.
  void stop_when_finished() {
    pooler_.check_idle_servers();
    if (pending_ == 0 && !pooler_.is_busy() &&
        std::ranges::all_of(applications_, &Application::closed)) {
      return pooler_.steer(
          [](Pooler& pooler) { pooler.steering().shut_down(Shutdown::WaitForServers); });
    }
    require(world_.age() < 30s, "a client was neither served nor timed out");
    world_.after(20ms, [this] { stop_when_finished(); });
  }

  World& world_;
  const Shape shape_{world_};
  ModelCluster cluster_{world_};
  Deployment pooler_{world_, cluster_, draw_config(world_, shape_, cluster_)};
  std::deque<Application> applications_;
  int pending_ = 0;  // what is still to be done to the pooler
};

}  // namespace

Outcome simulate(std::uint64_t seed, std::FILE* trace) {
  prepare_process(trace != nullptr);
  World world(seed, trace);
  std::unique_ptr<Simulation> simulation;
  try {
    simulation = std::make_unique<Simulation>(world);
    simulation->run();
  } catch (const std::exception& error) {
    world.outcome().violation = error.what();
    // Parts that have stopped halfway through their work cannot be taken apart safely.
    std::ignore = simulation.release();
    world.abandon_events();
  }
  return world.outcome();
}

}  // namespace cistern::simulator
