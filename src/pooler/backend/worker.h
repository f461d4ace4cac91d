#pragma once

#include "pooler/environment/environment.h"
#include "pooler/queries/query_table.h"
#include "pooler/routing/directory.h"

namespace cistern {

enum class Shutdown : std::uint8_t {
  No,
  WaitForClients,
  DismissClients,  // each is served until it is between transactions
  WaitForServers,
  Stopped,
};

// How far this process has got in giving its connections to a new one.
enum class HandoverPhase : std::uint8_t {
  None,
  Preparing,  // no login or console command begins
  Moving,     // each connection leaves at its next point of rest
};

// What the control thread has asked of all workers.
struct WorkerMode {
  Shutdown shutdown = Shutdown::No;
  HandoverPhase handover = HandoverPhase::None;
  bool suspended = false;
};

// One worker thread's loop, and its view of the process. Its clients stay with it for life; servers
// come and go.
class Worker {
 public:
  Worker(Environment& environment, Loop& loop, Directory& directory, ConfigPtr config)
      : environment_(environment), loop_(loop), directory_(directory) {
    set_config(std::move(config));
  }

  // For any thread.
  Environment& environment() const { return environment_; }
  Loop& loop() const { return loop_; }
  Directory& directory() const { return directory_; }
  int index() const { return loop_.index(); }

  Time now() const {
    DCHECK(loop_.is_current());
    return loop_.now();
  }
  const ConfigPtr& config() const {
    DCHECK(loop_.is_current());
    return config_;
  }
  const Settings& settings() const { return config()->settings; }
  const WorkerMode& mode() const { return mode_; }
  // This worker's part of the route, under its present configuration.
  Route::Shard& shard(Route& route) const {
    Route::Shard& mine = route.shard(index());
    return mine.config == config_ ? mine : route.shard(index(), config_);
  }

  QueryTable& queries() { return queries_; }

  void set_config(ConfigPtr config) {
    config_ = std::move(config);
    queries_.set_capacity(config_->settings.max_query_stats);
  }
  void set_mode(WorkerMode mode) { mode_ = mode; }

 private:
  Environment& environment_;
  Loop& loop_;
  Directory& directory_;
  ConfigPtr config_;
  WorkerMode mode_;
  QueryTable queries_;
};

}  // namespace cistern
