#pragma once

#include "pooler/backend/catalog_reader.h"
#include "pooler/backend/shared_pipelines.h"
#include "pooler/control/supervisor.h"
#include "pooler/engine/memory_warden.h"
#include "pooler/frontend/cancel_router.h"
#include "pooler/frontend/client_table.h"
#include "pooler/frontend/console_port.h"
#include "pooler/frontend/read_router.h"
#include "pooler/frontend/sql_events.h"
#include "pooler/notify/listeners.h"
#include "pooler/queries/query_ledger.h"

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

// Puts the pooler's parts together in an environment, and passes the control thread's decisions on
// to the workers. No part refers back to it.
//
// Make it on the control thread. It must last for as long as the environment's loops run.
class Pooler final : Alarm {
 public:
  Pooler(Environment& environment, ConfigPtr config);

  // For any thread

  Environment& environment() const { return environment_; }
  Directory& directory() { return directory_; }
  IdSource& ids() { return ids_; }
  CancelRouter& cancels() { return cancels_; }
  Listeners& listeners() { return listeners_; }
  Lenders& lenders() { return lenders_; }
  SqlEvents& events() { return events_; }
  // Only its thread may use what a worker has.
  std::deque<WorkerParts>& workers() { return parts_; }
  // Clients' connections, logged in or not.
  int connections() const;
  // The one that has the fewest, which now counts one more.
  WorkerParts& reserve_worker();
  // Gives a new connection to a worker that has been reserved, and returns the client's id.
  std::uint64_t accept(WorkerParts& worker, Fd socket, const Address& peer);
  std::uint64_t accept(WorkerParts& worker, Newcomer newcomer);

  // For the control thread. Workers follow each change before any later message.

  Loop& loop() const { return environment_.control_loop(); }
  const ConfigPtr& config() const { return config_; }
  Supervisor& supervisor() { return supervisor_; }
  // The pool's settings, with the size that is now in force.
  PoolSettings settings_of(const Route& route) const;
  ConsolePort& console() { return console_; }
  MemoryWarden& memory() { return memory_; }
  // It lacks what the workers have counted since the last Survey::kQueries.
  QueryLedger& ledger() { return ledger_; }

  // Runs `visit` on each worker's thread in turn, and then `done` on this one.
  void ask_workers(std::function<void(WorkerParts&)> visit, Task done = [] {});

  void reconfigure(ConfigPtr config);
  // It opens none until it is told to: in a live upgrade only one of the two processes may.
  void set_opening_servers(bool opens);
  bool paused() const { return supervisor_.orders().paused; }
  // An empty name means the whole pooler, here and below.
  void set_paused(std::string_view database, bool paused);
  void disconnect_clients(std::string database, std::string message);

  // The fingerprints of the statements that may not run. One that is added is stopped at once.
  const std::set<std::uint64_t>& blocks() const { return blocks_; }
  void set_blocks(std::set<std::uint64_t> fingerprints);

  const WorkerMode& mode() const { return mode_; }
  void set_suspended(bool suspended);
  void set_handover(HandoverPhase phase, Successor* successor);
  // A shutdown that waits turns to Stopped by itself.
  void shut_down(Shutdown how);

 private:
  void on_alarm() override;
  void tell_workers(const std::function<void(WorkerParts&)>& tell);
  void ask_from(std::size_t worker, std::function<void(WorkerParts&)> visit, Task done);
  void visit_clients(std::function<void(Client&)> visit, Task done);
  void publish_mode();
  void stop_if_finished();

  Environment& environment_;
  ConfigPtr config_;
  WorkerMode mode_;
  IdSource ids_;
  Directory directory_;
  std::deque<Worker> workers_;
  Supervisor supervisor_;
  Lenders lenders_;
  Listeners listeners_;
  CancelRouter cancels_;
  ConsolePort console_;
  SqlEvents events_;
  MemoryWarden memory_;
  QueryLedger ledger_;
  std::set<std::uint64_t> blocks_;
  std::deque<WorkerParts> parts_;
  Time exit_by_;
  Time next_look_at_;  // at the clients' backlogs
};

}  // namespace cistern
