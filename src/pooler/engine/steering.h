#pragma once

#include "pooler/control/supervisor.h"
#include "pooler/engine/workers.h"

namespace cistern {

// What the pooler has been ordered to do: pause, suspend, hand over, shut down, or block
// statements. It belongs to the control thread, and passes each change on to the workers.
class Steering {
 public:
  // `config` is the control thread's, and is read as it stands.
  Steering(Loop& loop, const ConfigPtr& config, Directory& directory, Supervisor& supervisor,
           Lenders& lenders, Workers& workers, ConsolePort& console);

  // It opens none until it is told to: in a live upgrade only one of the two processes may.
  void set_opening_servers(bool opens);
  bool paused() const { return supervisor_.orders().paused; }
  // An empty name means the whole pooler.
  void set_paused(std::string_view database, bool paused);

  // The fingerprints of the statements that may not run. One that is added is stopped at once.
  const std::set<std::uint64_t>& blocks() const { return blocks_; }
  void set_blocks(std::set<std::uint64_t> fingerprints);

  const WorkerMode& mode() const { return mode_; }
  void set_suspended(bool suspended);
  void set_handover(HandoverPhase phase, Successor* successor);
  // A shutdown that waits turns to Stopped by itself.
  void shut_down(Shutdown how);

 private:
  void publish_mode();
  void stop_if_finished();

  Loop& loop_;
  const ConfigPtr& config_;
  Directory& directory_;
  Supervisor& supervisor_;
  Lenders& lenders_;
  Workers& workers_;
  ConsolePort& console_;
  WorkerMode mode_;
  std::set<std::uint64_t> blocks_;
  Time exit_by_;
  Time next_look_at_;  // at the clients' backlogs
};

}  // namespace cistern
