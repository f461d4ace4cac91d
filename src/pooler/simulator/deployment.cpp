#include "pooler/simulator/deployment.h"

#include <algorithm>

namespace cistern::simulator {
namespace {

using namespace std::chrono_literals;

// One end of a pair. What it sends arrives in order, after random delays.
class SimulatedLink final : public HandoverLink {
 public:
  struct End {
    Loop& loop;
    Receiver* receiver = nullptr;  // null once its link is destroyed
  };

  SimulatedLink(World& world, std::shared_ptr<End> own, std::shared_ptr<End> other)
      : world_(world), own_(std::move(own)), other_(std::move(other)) {}
  ~SimulatedLink() override {
    own_->receiver = nullptr;
    end_output();
  }

  void start(Receiver& receiver) override { own_->receiver = &receiver; }
  void send(std::string frame, std::vector<Fd> sockets) override {
    deliver([frame = std::move(frame), sockets = std::move(sockets)](Receiver& receiver) mutable {
      receiver.on_frame(frame, std::move(sockets));
    });
  }
  void end_output() override {
    deliver([](Receiver& receiver) { receiver.on_link_ended("the other process has gone"); });
    ended_ = true;
  }
  Fd prepare(LooseSocket& socket, bool /*is_server*/) override { return std::move(socket.fd); }
  bool has_descriptors(std::size_t /*count*/) override { return true; }

 private:
  void deliver(std::move_only_function<void(Receiver&)> action) {
    if (ended_) return;
    arrives_at_ = std::max(
        arrives_at_, world_.now() + Duration(world_.between(0, world_.one_in(5) ? 4000 : 100)));
    world_.after(elapsed(world_.now(), arrives_at_),
                 [to = other_, action = std::move(action)]() mutable {
                   to->loop.post([to, action = std::move(action)]() mutable {
                     if (to->receiver != nullptr) action(*to->receiver);
                   });
                 });
  }

  World& world_;
  std::shared_ptr<End> own_;
  std::shared_ptr<End> other_;
  Time arrives_at_;
  bool ended_ = false;
};

}  // namespace

// Process

Process::Process(World& world, Network& network, ModelCluster& cluster, ConfigPtr config)
    : world_(world), environment_(world, network, cluster) {
  environment_.is_in_charge = [this] { return serves_ && !handover_ && !has_predecessor(); };
  environment_.control().run_now([&] { pooler_.emplace(environment_, std::move(config)); });
}

void Process::steer(const std::function<void(Pooler&)>& action) {
  environment_.control().run_now([&] { action(*pooler_); });
}

void Process::serve() {
  serves_ = true;
  steer([](Pooler& pooler) { pooler.steering().set_opening_servers(true); });
}

void Process::accept(Fd socket) {
  const Address peer = Address::from(std::array<std::uint8_t, 4>{10, 0, 0, 2}, 1000);
  pooler_->workers().accept(pooler_->workers().reserve(), std::move(socket), peer);
}

void Process::upgrade_to(Process& successor, bool refuses) {
  const auto ours =
      std::make_shared<SimulatedLink::End>(SimulatedLink::End{environment_.control()});
  const auto theirs =
      std::make_shared<SimulatedLink::End>(SimulatedLink::End{successor.environment_.control()});
  steer([&](Pooler& pooler) {
    Handover::Process& process = *this;
    handover_ = std::make_unique<Handover>(
        pooler.upgraded_parts(), std::make_unique<SimulatedLink>(world_, ours, theirs), process);
  });
  successor.refuses_ = refuses;
  successor.steer([&](Pooler& pooler) {
    Takeover::Process& process = successor;
    successor.takeover_ = std::make_unique<Takeover>(
        pooler.upgraded_parts(), std::make_unique<SimulatedLink>(world_, theirs, ours), process);
  });
}

void Process::stop_accepting(Callback<std::vector<ListeningSocket>> done) {
  accepts_ = false;
  pooler_->loop().post([done = std::move(done)]() mutable { done({}); });
}

void Process::on_caught_up(Duration /*took*/) {
  if (pooler_->workers().connections() > 0) world_.count(Count::LateMoves);
}

void Process::on_ended(std::expected<void, std::string> result) {
  world_.note("an old process", result ? "exits" : "carries on: " + result.error());
  handover_.reset();
  accepts_ = true;
  if (result) pooler_->steering().shut_down(Shutdown::Stopped);
}

void Process::on_committed(std::vector<ListeningSocket> /*sockets*/) {
  world_.note("a new process", "serves");
  world_.count(Count::Upgrades);
  serves_ = true;
}

void Process::on_result(std::expected<void, std::string> result) {
  if (result) return;
  world_.count(Count::FailedUpgrades);
  pooler_->steering().shut_down(Shutdown::Stopped);
}

void Process::check_idle_servers(ModelCluster& cluster) {
  for (const RoutePtr& route : pooler_->directory().routes()) {
    route->pool.remove_idle([&](PooledServer& idle) {
      const ServerSession& session = static_cast<Server&>(idle).session;
      const Backend& backend = cluster.backend(session.pid);
      require(backend.closed() || backend.sql().status() == 'I',
              "an idle server is in a transaction");
      // Names that wait to be closed are not statements that anyone can use.
      const auto copies =
          backend.sql().count_statements(kOwnPrefix) - std::ssize(session.statements.unused_names) -
          std::ssize(session.statements.kept) - backend.sql().count_statements("_cistern_aside");
      require(copies <= cluster.limits().statements,
              "a server has more than max_prepared_statements");
      return false;
    });
  }
}

void Process::check_nothing_is_left() {
  steer([this](Pooler& pooler) {
    require(pooler.workers().connections() == 0 && pooler.directory().clients() == 0,
            "a client has leaked");
    require(pooler.supervisor().count_servers({}) == 0, "a permit has leaked");
    for (const RoutePtr& route : pooler.directory().routes()) {
      const Pool::Census census = route->pool.census();
      require(census.idle == 0 && census.waiting == 0 && census.returning == 0 &&
                  route->pool.pinned() == 0 && route->observed == 0,
              "a pool is not empty");
      for (const GroupReport& group : route->pool.report_groups(world_.now()))
        require(group.held == 0 && group.waiting == 0, "a group still counts a server or a waiter");
      require(route->clients == 0 && route->database->clients == 0 && route->user->clients == 0,
              "a client still counts in a limit");
      const Quota& quota = *route->database->servers;
      require(quota.used == 0 && quota.closing == 0 && quota.listeners == 0,
              "a quota is not empty");
    }
    for (const WorkerParts& parts : pooler.workers().all()) {
      require(parts.lender.servers().empty(), "a worker still has a server");
      world_.count(Count::SharedReads, parts.pipelines.reads());
    }
  });
  for (int worker = 0; worker < std::ssize(pooler_->workers().all()); ++worker) {
    environment_.worker(worker).run_now([&] {
      for (const RoutePtr& route : pooler_->directory().routes()) {
        for (const auto& [host, reads] : route->shard(worker).reads.by_standby)
          world_.count(Count::StandbyReads, reads);
      }
    });
  }
}

// Deployment

Deployment::Deployment(World& world, ModelCluster& cluster, ConfigPtr config)
    : world_(world), cluster_(cluster), config_(std::move(config)) {
  processes_.emplace_back(world_, network_, cluster_, config_).serve();
}

void Deployment::when(std::function<bool(const Process&)> ready,
                      std::function<void(Process&)> action, Duration delay) {
  ++pending_;
  world_.after(delay, [this, ready = std::move(ready), action = std::move(action)] {
    --pending_;
    const auto found = std::ranges::find_if(processes_, ready);
    found != processes_.end() ? action(*found) : when(ready, action, 2ms);
  });
}

void Deployment::connect(Socket& client) {
  const auto socket = std::make_shared<Fd>(network_.connect(client));
  when(&Process::accepts, [socket](Process& process) { process.accept(std::move(*socket)); });
}

// As with the console, no order is taken while the outline is on its way.
void Deployment::steer(std::function<void(Pooler&)> action) {
  when(&Process::accepts,
       [action = std::move(action)](Process& process) { process.steer(action); });
}

void Deployment::reload(ConfigPtr config) {
  config_ = std::move(config);
  steer([this](Pooler& pooler) { pooler.reconfigure(config_); });
}

void Deployment::upgrade() {
  when([](const Process& each) { return each.serves() && !each.is_upgrading(); },
       [this](Process& running) {
         world_.note("a new process", "starts");
         running.upgrade_to(processes_.emplace_back(world_, network_, cluster_, config_),
                            world_.one_in(6));
       });
}

bool Deployment::is_busy() const {
  return pending_ > 0 || std::ranges::any_of(processes_, &Process::is_upgrading);
}

void Deployment::check_idle_servers() {
  for (Process& process : processes_) process.check_idle_servers(cluster_);
}

void Deployment::check_nothing_is_left() {
  for (Process& process : processes_) process.check_nothing_is_left();
  require(network_.count_open() == 0, "a socket has leaked");
  require(cluster_.open_backends() == 0, "a server connection has leaked");
}

}  // namespace cistern::simulator
