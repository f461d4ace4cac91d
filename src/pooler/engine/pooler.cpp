#include "pooler/engine/pooler.h"

#include <algorithm>

#include "pooler/log/log.h"

namespace cistern {
namespace {

std::deque<Worker> make_workers(Environment& environment, Directory& directory,
                                const ConfigPtr& config) {
  std::deque<Worker> workers;
  for (Loop* loop : environment.worker_loops())
    workers.emplace_back(environment, *loop, directory, config);
  return workers;
}

void end_pass(WorkerParts& parts) {
  constexpr int kMostGathered = 20;
  parts.audiences.serve();
  parts.pipelines.dispatch();
  // With a CPU to spare, waking at once costs nothing and answers soonest.
  parts.worker.loop().gathering().configure(parts.worker.environment().is_crowded(),
                                            std::min(parts.clients.load() / 2 - 2, kMostGathered));
}

}  // namespace

Pooler::Pooler(Environment& environment, ConfigPtr config)
    : environment_(environment),
      config_(std::move(config)),
      directory_(static_cast<int>(environment.worker_loops().size())),
      workers_(make_workers(environment, directory_, config_)),
      supervisor_(environment, config_, directory_, ids_, lenders_),
      lenders_(workers_, supervisor_),
      listeners_(lenders_[0], ids_),
      cancels_(environment),
      console_(loop()),
      events_(directory_, supervisor_, cancels_),
      memory_(environment, std::bind_front(&Pooler::visit_clients, this)) {
  memory_.configure(config_->settings);
  ledger_.set_capacity(config_->settings.max_query_stats);
  for (const Worker& worker : workers_) {
    cancels_.add(parts_
                     .emplace_back(lenders_[worker.index()], listeners_, cancels_, console_,
                                   events_, memory_.budget())
                     .clients);
  }
  tell_workers([this](WorkerParts& parts) {
    parts.worker.queries().set_overflow([this](QueryTable::Report report) {
      loop().post([this, report = std::move(report)]() mutable {
        ledger_.add(std::move(report), loop().now());
      });
    });
    parts.worker.loop().after_each_pass([&parts] { end_pass(parts); });
  });
  loop().after_each_pass([this] { stop_if_finished(); });
  set_alarm(loop(), loop().now());
}

void Pooler::on_alarm() {
  constexpr auto kSweepPeriod = std::chrono::milliseconds(100);
  if (mode_.shutdown == Shutdown::Stopped) return supervisor_.stop_sizing();
  supervisor_.sweep();
  set_alarm(loop(), loop().now() + kSweepPeriod);
}

// New connections

int Pooler::connections() const {
  int count = 0;
  for (const WorkerParts& parts : parts_) count += parts.clients.load();
  return count;
}

WorkerParts& Pooler::reserve_worker() {
  WorkerParts& least =
      *std::ranges::min_element(parts_, {}, [](const auto& each) { return each.clients.load(); });
  least.clients.expect_client();
  return least;
}

std::uint64_t Pooler::accept(WorkerParts& worker, Fd socket, const Address& peer) {
  return accept(worker,
                Newcomer{.socket = {std::move(socket)}, .peer = peer, .connected_at = kNever});
}

std::uint64_t Pooler::accept(WorkerParts& worker, Newcomer newcomer) {
  const std::uint64_t id = ids_.next();
  auto adopt = [&worker, id](Newcomer arrived) {
    if (arrived.connected_at == kNever) {
      arrived.connected_at = worker.worker.now();
      arrived.awaits_proxy_header = is_load_balancer(worker.worker.settings(), arrived.peer);
      ++worker.clients.counts().accepted;
    }
    worker.clients.add(std::make_unique<Client>(worker.host, id, std::move(arrived))).advance();
  };
  Loop& its_loop = worker.worker.loop();
  its_loop.is_current() ? adopt(std::move(newcomer))
                        : its_loop.callback(adopt)(std::move(newcomer));
  return id;
}

// Steering

void Pooler::tell_workers(const std::function<void(WorkerParts&)>& tell) {
  for (WorkerParts& parts : parts_) parts.worker.loop().post([&parts, tell] { tell(parts); });
}

void Pooler::ask_workers(std::function<void(WorkerParts&)> visit, Task done) {
  DCHECK(loop().is_current());
  ask_from(0, std::move(visit), std::move(done));
}

void Pooler::ask_from(std::size_t worker, std::function<void(WorkerParts&)> visit, Task done) {
  if (worker == parts_.size()) return loop().post(std::move(done));
  parts_[worker].worker.loop().post(
      [this, worker, visit = std::move(visit), done = std::move(done)]() mutable {
        visit(parts_[worker]);
        ask_from(worker + 1, std::move(visit), std::move(done));
      });
}

void Pooler::visit_clients(std::function<void(Client&)> visit, Task done) {
  ask_workers([visit = std::move(visit)](WorkerParts& parts) { parts.clients.for_each(visit); },
              std::move(done));
}

void Pooler::reconfigure(ConfigPtr config) {
  DCHECK(loop().is_current());
  const ConfigPtr before = std::exchange(config_, std::move(config));
  memory_.configure(config_->settings);
  ledger_.set_capacity(config_->settings.max_query_stats);
  tell_workers([after = config_](WorkerParts& parts) {
    parts.worker.set_config(after);
    parts.clients.for_each([](Client& client) { client.reconfigure(); });
  });
  for (std::string& database : supervisor_.reconfigure(*before))
    disconnect_clients(std::move(database), "database removed");
}

PoolSettings Pooler::settings_of(const Route& route) const {
  PoolSettings settings = resolve_pool_settings(
      *config_, config_->find_database(route.database->name).value_or(DatabaseConfig{}),
      route.user->name);
  if (const auto sized = supervisor_.sizer().report(route))
    settings.pool_size = std::max(sized->size, sized->limit);
  return settings;
}

void Pooler::set_opening_servers(bool opens) {
  Supervisor::Orders orders = supervisor_.orders();
  orders.opens_servers = opens;
  supervisor_.follow(orders);
}

void Pooler::set_paused(std::string_view database, bool paused) {
  Supervisor::Orders orders = supervisor_.orders();
  (database.empty() ? orders.paused : *directory_.database(database)->paused) = paused;
  orders.draining = mode_.shutdown == Shutdown::WaitForServers || orders.draining;
  supervisor_.follow(orders);
  for (const RoutePtr& route : directory_.routes()) {
    if (paused && (database.empty() || route->database->name == database))
      lenders_.prompt_borrowers(route, true);
  }
}

void Pooler::disconnect_clients(std::string database, std::string message) {
  tell_workers([database = std::move(database), message = std::move(message)](WorkerParts& parts) {
    parts.clients.for_each([&](Client& client) {
      const RoutePtr& route = client.membership().route();
      if (route && !client.is_console() && (database.empty() || route->database->name == database))
        client.refuse(message);
    });
  });
}

void Pooler::set_blocks(std::set<std::uint64_t> fingerprints) {
  blocks_ = std::move(fingerprints);
  tell_workers([blocks = blocks_](WorkerParts& parts) {
    parts.worker.queries().set_blocks(blocks);
    parts.clients.for_each([](Client& client) { client.follow_blocks(); });
  });
}

void Pooler::publish_mode() {
  DCHECK(loop().is_current());
  tell_workers([mode = mode_](WorkerParts& parts) {
    parts.worker.set_mode(mode);
    // Waiters first, so that in a live upgrade no newer request overtakes them.
    for (const bool waiters : {true, false}) {
      parts.clients.for_each([&](Client& client) {
        if ((client.place_in_queue() != nullptr) == waiters) client.advance();
      });
    }
  });
}

void Pooler::set_suspended(bool suspended) {
  if (std::exchange(mode_.suspended, suspended) != suspended) publish_mode();
}

void Pooler::set_handover(HandoverPhase phase, Successor* successor) {
  tell_workers([successor](WorkerParts& parts) { parts.host.successor = successor; });
  mode_.handover = phase;
  publish_mode();
}

void Pooler::shut_down(Shutdown how) {
  mode_.shutdown = how;
  mode_.suspended = false;
  publish_mode();
  if (how == Shutdown::WaitForServers) set_paused({}, true);
  if (how == Shutdown::Stopped) console_.connect(nullptr);
}

// A server is free before its client has read everything. This waits for that, up to
// suspend_timeout.
void Pooler::stop_if_finished() {
  const bool servers = mode_.shutdown == Shutdown::WaitForServers;
  const bool clients =
      mode_.shutdown == Shutdown::WaitForClients || mode_.shutdown == Shutdown::DismissClients;
  const bool finished = servers ? supervisor_.count_servers({}) == 0
                                : clients && directory_.clients() <= directory_.console()->clients;
  if (!finished || loop().now() < next_look_at_) return;
  if (exit_by_ == Time()) exit_by_ = expiry(loop().now(), config_->settings.suspend_timeout);
  next_look_at_ = kNever;
  const auto sent = std::make_shared<bool>(true);
  ask_workers(
      [sent](WorkerParts& parts) {
        parts.clients.for_each([&](const Client& client) { *sent &= client.backlog() == 0; });
      },
      [this, sent, servers] {
        next_look_at_ = loop().now() + std::chrono::milliseconds(1);
        if (mode_.shutdown == Shutdown::Stopped || (!*sent && loop().now() < exit_by_)) return;
        log_info("{} connections dropped, exiting", servers ? "server" : "client");
        shut_down(Shutdown::Stopped);
      });
}

}  // namespace cistern
