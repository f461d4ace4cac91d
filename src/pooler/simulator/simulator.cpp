#include "pooler/simulator/simulator.h"

#include "pooler/simulator/application.h"
#include "pooler/simulator/glue_pooler.h"

namespace cistern::simulator {
namespace {

using namespace std::chrono_literals;

class Simulation {
 public:
  explicit Simulation(World& world) : world_(world), cluster_(world), pooler_(world, cluster_) {}

  void run() {
    for (int clients = world_.between(2, 6); clients > 0; --clients) add_client();
    for (int faults = world_.between(0, 4); faults > 0; --faults) {
      world_.within(120ms, [this] { cause_fault(); });
    }
    stop_when_finished();
    while (world_.step()) continue;
    pooler_.check_nothing_is_left();
  }

 private:
  void add_client() {
    // In session mode nothing reads the SQL, so RESET does not return to a startup setting.
    Application& application =
        applications_.emplace_back(world_, fmt::format("c{}", applications_.size() + 1),
                                   pooler_.rules().mode != PoolMode::Session);
    GlueClient& client = pooler_.accept(application.startup_settings());
    application.connect(client);
    application.start([&client](std::function<void()> done) { client.cancel(std::move(done)); });
  }

  void cause_fault() {
    switch (world_.between(0, 3)) {
      case 0: return cluster_.kill_a_backend();
      case 1: return cluster_.fail_primary();
      case 2: world_.count(Count::Reloads); return pooler_.reload();
      default:
        world_.count(Count::Pauses);
        pooler_.set_paused(true);
        world_.within(40ms, [this] { pooler_.set_paused(false); });
    }
  }

  // Every fault ends, and every client's work does, so one that is still there has been forgotten.
  void stop_when_finished() {
    if (pooler_.all_clients_finished()) return pooler_.shut_down();
    require(elapsed({}, world_.now()) < 20s, "a client was neither served nor timed out");
    world_.after(20ms, [this] { stop_when_finished(); });
  }

  World& world_;
  ModelCluster cluster_;
  GluePooler pooler_;
  std::deque<Application> applications_;
};

}  // namespace

Outcome simulate(std::uint64_t seed, std::FILE* trace) {
  World world(seed, trace);
  try {
    Simulation(world).run();
  } catch (const std::exception& error) {
    world.outcome().violation = error.what();
  }
  return world.outcome();
}

}  // namespace cistern::simulator
