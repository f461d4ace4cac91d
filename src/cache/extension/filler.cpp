// The background worker that writes admitted pages to the cache disk, logs faults and does chores.

#include "cache/extension/chores.h"
#include "cache/extension/worker.h"
// Last, as it asks.
#include "cache/extension/server.h"

namespace cistern::cache {
namespace {

constexpr Clock::duration kLongestDrain = std::chrono::milliseconds(20);

// While pages keep coming, a short nap gathers more of them and spares backends the signal.
constexpr Clock::duration kNap = std::chrono::milliseconds(2);

void run_filler(Runtime& cache) {
  RetryChore retry(*cache.store);
  TimingChore timing(cache);
  ResizeChore resize(cache);
  ListChore list(cache);
  Clock::duration pause{};
  while (worker_wait(std::chrono::ceil<std::chrono::milliseconds>(pause).count())) {
    cache.shared->sleeping_filler = nullptr;
    const auto start = Clock::now();
    const size_t written = cache.store->drain(kLongestDrain);
    const bool behind = Clock::now() - start >= kLongestDrain;
    log_faults();
    pause = std::clamp(std::min({retry.step(), timing.step(), resize.step(), list.step()}),
                       Clock::duration(), behind ? Clock::duration() : kNothingToDo);
    if (written == 0) cache.shared->sleeping_filler = MyLatch;
    if (written > 0 || cache.store->queued() > 0) pause = std::min(pause, kNap);
  }
  cache.shared->sleeping_filler = nullptr;
  list.save_now();
}

}  // namespace

extern "C" PGDLLEXPORT void cistern_cache_filler_main(Datum /*argument*/) {
  if (runtime() == nullptr || !runtime()->folder) return;
  start_worker();
  without_exceptions([] { run_filler(*runtime()); });
  restart_worker();
}

}  // namespace cistern::cache
