// The background worker that keeps a standby's cache like its writer's. It takes keys from the
// writer and reads the pages from its own storage, so it can never be ahead of its own replay.

#include <chrono>
#include <mutex>

#include "cache/extension/runtime.h"
#include "cache/extension/settings.h"
#include "cache/extension/worker.h"
#include "cache/extension/writer_link.h"
// Last, as it asks.
#include "cache/extension/server.h"

extern "C" {
#include <access/xlog.h>
#include <access/xlogrecovery.h>
#include <replication/walreceiver.h>
#include <utils/timestamp.h>
}

namespace cistern::cache {
namespace {

class Follower {
 public:
  explicit Follower(Runtime& cache) : cache_(cache) {}

  // Returns when the server is promoted or the worker is told to stop.
  void run() {
    while (pause(Clock::duration::zero())) {
      if (!wanted() || !WalRcvStreaming()) {
        set_state(wanted() ? State::Waiting : State::Off);
        pause(kCheckInterval);
        continue;
      }
      const auto outcome = make_pass();
      if (!wanted()) continue;
      report(outcome);
      const auto rested = [start = Clock::now()] {
        return Clock::now() - start >= std::chrono::milliseconds(settings().follow_interval_ms);
      };
      while (!rested() && wanted()) {
        pause(std::chrono::milliseconds(settings().follow_interval_ms));
      }
    }
    set_state(State::Off);
  }

 private:
  using State = FollowStatus::State;

  static constexpr Clock::duration kCheckInterval = std::chrono::milliseconds(200);

  bool wanted() const { return running_ && settings().follow_writer && cache_.is_on(); }

  // May end early. Returns whether there is still reason to run.
  bool pause(Clock::duration time) {
    const auto wait = std::chrono::ceil<std::chrono::milliseconds>(std::min(time, kCheckInterval));
    running_ = worker_wait(std::max<long>(wait.count(), 0)) && RecoveryInProgress();
    return running_;
  }

  void publish() {
    const std::lock_guard lock(cache_.shared->status_mutex);
    cache_.shared->follow = status_;
  }

  void set_state(State state) {
    status_.state = state;
    publish();
  }

  void report(const Result<void>& outcome) {
    if (outcome) {
      status_.problem = {};
      status_.last = status_.current;
      status_.last_end = GetCurrentTimestamp();
      ++status_.passes;
    } else {
      if (status_.problem[0] == '\0') {
        ereport(WARNING,
                errmsg("cistern_cache could not follow the writer: %s", outcome.error().c_str()),
                errdetail("It keeps trying. The view cistern_cache_standby shows how that goes."));
      }
      strlcpy(status_.problem.data(), outcome.error().c_str(), status_.problem.size());
    }
    set_state(outcome ? State::Resting : State::Failed);
  }

  Result<void> make_pass() {
    if (cache_.store->health().suspended()) return std::unexpected("the cache disk is failing");
    auto link = WriterLink::connect(PrimaryConnInfo);
    if (!link) return std::unexpected(link.error());
    status_.current = {};
    status_.progress = 0;
    while (status_.progress < 1 && pause(Clock::duration::zero()) && wanted()) {
      const auto batch = link->next_batch();
      if (!batch) return std::unexpected(batch.error());
      set_state(State::Following);
      if (auto loaded = load_batch(*batch); !loaded) return loaded;
    }
    return {};
  }

  Result<void> load_batch(const KeyBatch& batch) {
    const double end = static_cast<double>(batch.next_set) / static_cast<double>(batch.set_count);
    double pages = 0;
    for (const PageRun& run : batch.runs) pages += run.count;
    const double progress_per_page = (end - status_.progress) / std::max(pages, 1.0);

    for (PageRun rest : batch.runs) {
      while (rest.count > 0) {
        if (!wanted()) return {};
        // A tenth of a second's worth at a time keeps the rate even.
        const auto most = static_cast<uint32_t>(
            std::clamp<int>(settings().follow_pages_per_second / 10, 1, RelationFile::kMostPages));
        const PageRun piece{rest.first, std::min(rest.count, most)};
        status_.progress += progress_per_page * piece.count;
        if (auto loaded = load(piece); !loaded) return loaded;
        rest = {rest.first + piece.count, rest.count - piece.count};
      }
    }
    status_.progress = end;
    return {};
  }

  Result<void> load(const PageRun& run) {
    const auto start = Clock::now();
    const auto warmed = cache_.calls.warm(run);
    if (!warmed) return system_failure("read", cache_.layout.path_of(run.first.segment()).data());
    status_.current.listed += run.count;
    status_.current.found += warmed->present;
    status_.current.loaded += warmed->loaded;
    publish();
    if (warmed->loaded == 0) return {};

    const auto due = start + Clock::duration(std::chrono::seconds(run.count)) /
                                 settings().follow_pages_per_second;
    do {
      pause(due - Clock::now());
    } while (Clock::now() < due && wanted());
    return {};
  }

  Runtime& cache_;
  FollowStatus status_;
  bool running_ = true;
};

}  // namespace

extern "C" PGDLLEXPORT void cistern_cache_follower_main(Datum /*argument*/) {
  if (runtime() == nullptr || !runtime()->folder) return;
  start_worker();
  without_exceptions([] { Follower(*runtime()).run(); });
  if (RecoveryInProgress()) restart_worker();
}

}  // namespace cistern::cache
