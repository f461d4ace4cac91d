// Everything that the postmaster sets up, and that every other process inherits from it.
#pragma once

#include "cache/extension/follow_status.h"
#include "cache/extension/server_host.h"
#include "cache/intercept/file_calls.h"

struct Latch;

namespace cistern::cache {

struct SharedState {
  SharedUsage total;
  alignas(64) std::atomic<Latch*> sleeping_filler;  // Null while it is awake.
  alignas(64) TempSpace::Counters temp;
  std::atomic<int64_t> stats_reset;  // A TimestampTz.
  SharedMutex follow_mutex;
  FollowStatus follow;
};

// Its shared memory is not the server's, which is thrown away when a backend crashes.
struct Runtime {
  Runtime(Folder opened_folder, std::unique_ptr<Store> opened_store,
          SharedArray<SharedState> shared_state);

  bool has_memory() const { return databases && relations && queries && plan_nodes; }

  Folder folder;
  std::unique_ptr<Store> store;
  Layout layout;
  uint64_t default_temp_limit;

  SharedArray<SharedState> shared;
  Tally databases{1024};
  Tally relations{32768};
  Tally queries{16384};
  Tally plan_nodes{16384};  // What parallel workers report to their leaders.

  ServerHost host;
  TempSpace temp;
  FileCalls calls;
};

// Null when the cache is off.
Runtime* runtime();
const char* why_off();

// For shmem_startup_hook in the postmaster: opens the cache, or recovers it after a crash.
void start_runtime();

// Logs the first fault of each kind.
void log_faults();

}  // namespace cistern::cache
