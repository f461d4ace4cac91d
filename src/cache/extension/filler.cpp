// The background worker that writes admitted pages to the cache disk, and logs faults.

#include "cache/extension/runtime.h"
#include "cache/extension/worker.h"
// Last, as it asks.
#include "cache/extension/server.h"

namespace cistern::cache {
namespace {

constexpr size_t kPagesPerRound = 1024;

// While pages keep coming, a short nap gathers more of them and spares backends the signal.
constexpr long kNapMilliseconds = 2;
constexpr long kSleepMilliseconds = 1000;

void run_filler(Runtime& cache) {
  long pause = 0;
  while (worker_wait(pause)) {
    cache.shared->sleeping_filler = nullptr;
    const size_t written = cache.store->drain(kPagesPerRound);
    log_faults();
    pause = written >= kPagesPerRound ? 0 : kNapMilliseconds;
    if (written == 0) {
      cache.shared->sleeping_filler = MyLatch;
      if (cache.store->queued() == 0) pause = kSleepMilliseconds;
    }
  }
  cache.shared->sleeping_filler = nullptr;
}

}  // namespace

extern "C" PGDLLEXPORT void cistern_cache_filler_main(Datum /*argument*/) {
  if (runtime() == nullptr) return;
  start_worker();
  run_filler(*runtime());
  restart_worker();
}

}  // namespace cistern::cache
