#pragma once

#include "pooler/backend/catalog_reader.h"
#include "pooler/backend/shared_pipelines.h"
#include "pooler/frontend/cancel_router.h"
#include "pooler/frontend/client_table.h"
#include "pooler/frontend/console_port.h"
#include "pooler/frontend/read_router.h"
#include "pooler/frontend/sql_events.h"
#include "pooler/notify/listeners.h"

namespace cistern {

// All that belongs to one worker's thread.
struct WorkerParts {
  WorkerParts(Lender& its_lender, Listeners& listeners, CancelRouter& cancels, ConsolePort& console,
              SqlEvents& events, MemoryBudget& budget)
      : worker(its_lender.worker()),
        lender(its_lender),
        memory(budget),
        host{{worker, lender, pipelines, events, gate, reads},
             clients,
             catalogs,
             audiences,
             listeners,
             cancels,
             console,
             memory} {}

  Worker& worker;
  Lender& lender;
  Gate gate{worker};
  ReadRouter reads{lender};
  MemoryAccount memory;
  SharedPipelines pipelines{lender};
  CatalogReaders catalogs{lender};
  AudienceSchedule audiences{worker.loop()};
  ClientTable clients{worker};
  ClientHost host;
};

// The way to the workers, whose parts only their own threads may use.
class Workers {
 public:
  Workers(Loop& control, IdSource& ids) : control_(control), ids_(ids) {}

  // For before any of them has a client.
  void add(Lender& lender, Listeners& listeners, CancelRouter& cancels, ConsolePort& console,
           SqlEvents& events, MemoryBudget& budget);

  // For any thread

  std::deque<WorkerParts>& all() { return parts_; }
  // Clients' connections, logged in or not.
  int connections() const;
  // The one that has the fewest, which now counts one more.
  WorkerParts& reserve();
  // Gives a new connection to a worker that has been reserved, and returns the client's id.
  std::uint64_t accept(WorkerParts& worker, Fd socket, const Address& peer);
  std::uint64_t accept(WorkerParts& worker, Newcomer newcomer);

  // For the control thread. A worker deals with each of these before any later one.

  void tell(const std::function<void(WorkerParts&)>& order);
  // Runs `visit` on each worker's thread in turn, and then `done` on this one.
  void ask(std::function<void(WorkerParts&)> visit, Task done = [] {});
  // Runs `done` once all have dealt with what they were told.
  void catch_up(Task done) {
    ask([](WorkerParts&) {}, std::move(done));
  }
  void visit_clients(std::function<void(Client&)> visit, Task done);
  // An empty name means every database.
  void disconnect_clients(std::string database, std::string message);

 private:
  void ask_from(std::size_t worker, std::function<void(WorkerParts&)> visit, Task done);

  Loop& control_;
  IdSource& ids_;
  std::deque<WorkerParts> parts_;
};

}  // namespace cistern
