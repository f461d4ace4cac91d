// Everything that the postmaster sets up, and that every other process inherits from it.
#pragma once

#include "cache/extension/follow_status.h"
#include "cache/extension/server_host.h"
#include "cache/intercept/file_calls.h"

struct Latch;

namespace cistern::cache {

enum class RefillState { Due, Running, Over };

using Problem = std::array<char, 512>;

struct SharedState {
  SharedUsage total;
  alignas(64) std::atomic<Latch*> sleeping_filler;  // Null while it is awake.
  alignas(64) TempSpace::Counters temp;
  std::atomic<int64_t> stats_reset;  // A TimestampTz.
  std::atomic<uint64_t> automatic_temp_limit;
  std::atomic<double> resize_progress;
  std::atomic<RefillState> refill;
  std::atomic<double> refill_progress;
  std::atomic<uint64_t> pages_refilled;

  SharedMutex status_mutex;  // For the two below.
  FollowStatus follow;
  Problem problem;  // Why the cache did not get the size that was asked for.
};

// Its shared memory is not the server's, which is thrown away when a backend crashes.
struct Runtime {
  Runtime(Folder opened_folder, std::unique_ptr<Store> opened_store,
          SharedArray<SharedState> shared_state);

  bool has_memory() const { return databases && relations && queries && plan_nodes; }

  // Without a cache the hooks only count, so that one can ask what a cache would gain.
  bool is_on() const { return store->index().capacity() != 0; }
  void set_problem(std::string_view problem);
  void measure_temp_space();

  Folder folder;  // May stand for none.
  std::unique_ptr<Store> store;
  Layout layout;

  SharedArray<SharedState> shared;
  Tally databases{1024};
  Tally relations{32768};
  Tally queries{16384};
  Tally plan_nodes{16384};  // What parallel workers report to their leaders.

  ServerHost host;
  TempSpace temp;
  FileCalls calls;
};

// Null in single-user mode, or if there was no memory for it.
Runtime* runtime();
inline bool cache_is_on() { return runtime() != nullptr && runtime()->is_on(); }
// The result is in the server's current memory context.
const char* why_off();

// For shmem_startup_hook in the postmaster: opens the cache, or recovers it after a crash.
void start_runtime();

// Logs the first fault of each kind.
void log_faults();

}  // namespace cistern::cache
