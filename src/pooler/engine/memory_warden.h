#pragma once

#include "pooler/admission/memory_budget.h"
#include "pooler/base/task.h"
#include "pooler/environment/environment.h"

namespace cistern {

class Client;

// Keeps the clients within max_client_memory, by disconnecting those that hold most. From when the
// budget is overdrawn until that is done, no large holder is read from. For the control thread.
class MemoryWarden {
 public:
  // Runs `visit` for each client on its worker's thread, and then `done` on this one.
  using VisitClients = std::function<void(std::function<void(Client&)> visit, Task done)>;

  MemoryWarden(Environment& environment, VisitClients visit_clients);

  void configure(const Settings& settings);
  MemoryBudget& budget() { return budget_; }
  // The clients that it has disconnected.
  std::uint64_t dropped() const { return dropped_; }

 private:
  void find_holders();
  void drop(const std::vector<MemoryHolder>& holders);

  Environment& environment_;
  VisitClients visit_clients_;
  MemoryBudget budget_;
  std::uint64_t dropped_ = 0;
};

}  // namespace cistern
