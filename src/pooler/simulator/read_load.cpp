#include "pooler/simulator/read_load.h"

#include "pooler/simulator/configuration.h"
#include "pooler/simulator/deployment.h"
#include "pooler/simulator/workload.h"
#include "pooler/wire/writer.h"

namespace cistern::simulator {
namespace {

class EagerReader final : public Socket {
 public:
  EagerReader(World& world, Deployment& pooler, const int& wanted, int& answered)
      : Socket(world, "a reader"), wanted_(wanted), answered_(answered) {
    pooler.connect(*this);
    Writer(out(), '\0')
        .u32(kProtocol30)
        .text("user")
        .text(user_name(0))
        .text("database")
        .text(database_name(0))
        .byte('\0');
    flush();
  }

 private:
  void on_data(std::string_view bytes) override {
    arriving_.append(bytes);
    std::string_view rest = arriving_.view();
    while (const auto reply = take_message(rest)) {
      if (reply->type == backend::kError) throw Violation(printable(reply->body()));
      answered_ += reply->type == backend::kDataRow ? 1 : 0;
      if (reply->type != backend::kReady) continue;
      if (answered_ >= wanted_) return close();
      Writer(out(), frontend::kQuery).text(kLedgerRead);
      flush();
    }
    arriving_.consume(arriving_.size() - rest.size());
  }
  void on_closed() override { throw Violation("a reader was disconnected"); }

  const int& wanted_;
  int& answered_;
  Buffer arriving_;
};

}  // namespace

double ReadLoad::reads_a_second() const {
  constexpr int kSettling = 5000;
  constexpr int kMeasured = 2000;
  prepare_process(false);
  World world(1, nullptr);
  world.calm_down();
  ModelCluster cluster(world);
  cluster.use(Processors(world, cores, read_cost));
  Deployment pooler(world, cluster, plain_config(cluster, clients, shared_pipelines));

  const int wanted = kSettling + kMeasured;
  int answered = 0;
  std::deque<EagerReader> readers;
  for (int i = 0; i < clients; ++i) readers.emplace_back(world, pooler, wanted, answered);
  const auto time_of = [&](int count) {
    while (answered < count) require(world.step(), "the reads came to a stop");
    return world.now();
  };
  const Time start = time_of(kSettling);
  const std::chrono::duration<double> took = time_of(wanted) - start;

  while (!std::ranges::all_of(readers, &Socket::closed)) world.step();
  pooler.steer([](Pooler& each) { each.steering().shut_down(Shutdown::WaitForServers); });
  while (world.step()) continue;
  return kMeasured / took.count();
}

}  // namespace cistern::simulator
