#include "pooler/engine/workers.h"

#include <algorithm>

namespace cistern {
namespace {

void end_pass(WorkerParts& parts) {
  constexpr int kMostGathered = 20;
  parts.audiences.serve();
  parts.pipelines.dispatch();
  // With a CPU to spare, waking at once costs nothing and answers soonest.
  parts.worker.loop().gathering().configure(parts.worker.environment().is_crowded(),
                                            std::min(parts.clients.load() / 2 - 2, kMostGathered));
}

}  // namespace

void Workers::add(Lender& lender, Listeners& listeners, CancelRouter& cancels, ConsolePort& console,
                  SqlEvents& events, MemoryBudget& budget) {
  WorkerParts& parts = parts_.emplace_back(lender, listeners, cancels, console, events, budget);
  cancels.add(parts.clients);
  Loop& loop = parts.worker.loop();
  loop.post([&loop, &parts] { loop.after_each_pass([&parts] { end_pass(parts); }); });
}

int Workers::connections() const {
  int count = 0;
  for (const WorkerParts& parts : parts_) count += parts.clients.load();
  return count;
}

WorkerParts& Workers::reserve() {
  WorkerParts& least =
      *std::ranges::min_element(parts_, {}, [](const auto& each) { return each.clients.load(); });
  least.clients.expect_client();
  return least;
}

std::uint64_t Workers::accept(WorkerParts& worker, Fd socket, const Address& peer) {
  return accept(worker,
                Newcomer{.socket = {std::move(socket)}, .peer = peer, .connected_at = kNever});
}

std::uint64_t Workers::accept(WorkerParts& worker, Newcomer newcomer) {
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

void Workers::tell(const std::function<void(WorkerParts&)>& order) {
  for (WorkerParts& parts : parts_) parts.worker.loop().post([&parts, order] { order(parts); });
}

void Workers::ask(std::function<void(WorkerParts&)> visit, Task done) {
  DCHECK(control_.is_current());
  ask_from(0, std::move(visit), std::move(done));
}

void Workers::ask_from(std::size_t worker, std::function<void(WorkerParts&)> visit, Task done) {
  if (worker == parts_.size()) return control_.post(std::move(done));
  parts_[worker].worker.loop().post(
      [this, worker, visit = std::move(visit), done = std::move(done)]() mutable {
        visit(parts_[worker]);
        ask_from(worker + 1, std::move(visit), std::move(done));
      });
}

void Workers::visit_clients(std::function<void(Client&)> visit, Task done) {
  ask([visit = std::move(visit)](WorkerParts& parts) { parts.clients.for_each(visit); },
      std::move(done));
}

void Workers::disconnect_clients(std::string database, std::string message) {
  tell([database = std::move(database), message = std::move(message)](WorkerParts& parts) {
    parts.clients.for_each([&](Client& client) {
      const RoutePtr& route = client.membership().route();
      if (route && !client.is_console() && (database.empty() || route->database->name == database))
        client.refuse(message);
    });
  });
}

}  // namespace cistern
