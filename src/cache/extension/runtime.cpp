#include "cache/extension/runtime.h"

#include <sys/shm.h>
#include <unistd.h>

#include <filesystem>

#include "cache/extension/control_file.h"
#include "cache/extension/settings.h"
#include "cache/intercept/hooks.h"
#include "cache/store/sizing.h"
// Last, as it asks.
#include "cache/extension/server.h"

extern "C" {
#include <common/relpath.h>
#include <storage/ipc.h>
#include <storage/pg_shmem.h>
#include <utils/memutils.h>
#include <utils/timestamp.h>
}

namespace cistern::cache {
namespace {

static_assert(BLCKSZ == kPageSize && RELSEG_SIZE == kSegmentPages && MAX_FORKNUM + 1 == kForkCount,
              "cistern_cache needs the default block and segment sizes");

// Never freed: the server makes file calls until its last moment.
Runtime* the_runtime = nullptr;
const char* off_reason = "it does not run in single-user mode";

long long used_megabytes(Runtime& cache) {
  return static_cast<long long>(cache.store->index().used() / kPagesPerMegabyte);
}

Result<Folder> open_folder() {
  const std::string directory = settings().directory;
  if (directory.empty()) return std::unexpected("cistern_cache.directory is not set");
  if (settings().size_mb == 0) return std::unexpected("cistern_cache.size is 0");
  if (directory.front() != '/') {
    return std::unexpected("cistern_cache.directory must be an absolute path");
  }
  std::error_code ignored;
  if (path_is_prefix_of_path(std::filesystem::weakly_canonical(DataDir, ignored).c_str(),
                             std::filesystem::weakly_canonical(directory, ignored).c_str())) {
    return std::unexpected("cistern_cache.directory must be outside the data directory");
  }
  return Folder::open(directory);
}

uint64_t choose_capacity(const Folder& folder) {
  if (settings().size_mb != kAutomatic) return settings().size_mb * kPagesPerMegabyte;
  // Free space differs from one start to the next, and a new size would empty the cache.
  if (const uint64_t pages = Device::existing_capacity(folder)) return pages;
  Device::remove(folder);
  const auto memory = static_cast<uint64_t>(sysconf(_SC_PHYS_PAGES) * sysconf(_SC_PAGESIZE));
  return std::max(default_cache_pages(folder.free_bytes(), memory), kPagesPerMegabyte);
}

void log_start(Runtime& cache, const LoadOutcome& outcome) {
  const auto size = static_cast<long long>(cache.store->index().capacity() / kPagesPerMegabyte);
  if (!outcome.discarded_because.empty()) {
    ereport(LOG, errmsg("cistern_cache starts empty, with room for %lld MB: %s", size,
                        outcome.discarded_because.c_str()));
    return;
  }
  ereport(
      LOG,
      errmsg("cistern_cache starts warm, with %lld of %lld MB in use", used_megabytes(cache), size),
      outcome.changed_files == 0
          ? 0
          : errdetail("Files that changed while the server was stopped, and whose pages were "
                      "dropped: %zu.",
                      outcome.changed_files));
}

Result<std::unique_ptr<Runtime>> open_runtime() {
  auto folder = open_folder();
  if (!folder) return std::unexpected(folder.error());
  TempSpace::remove_twins(*folder);  // Before free space is measured.
  auto store = Store::open(*folder, choose_capacity(*folder));
  if (!store) return std::unexpected(store.error());
  constexpr const char* kNoMemory = "there is not enough memory for statistics";
  SharedArray<SharedState> shared(1);
  if (!shared) return std::unexpected(kNoMemory);
  auto cache = std::make_unique<Runtime>(std::move(*folder), std::move(*store), std::move(shared));
  if (!cache->has_memory()) return std::unexpected(kNoMemory);

  const auto control = ControlFile::read();
  if (!control) return std::unexpected(control.error());
  const auto outcome = load_index(cache->folder, *cache->store, control->describe(cache->layout));
  if (!outcome) return std::unexpected(outcome.error());
  if (!control->all_synced) cache->store->index().assume_all_written(control->checkpoint_redo);
  cache->shared->stats_reset = GetCurrentTimestamp();
  log_start(*cache, *outcome);
  return cache;
}

// Returns the reason if the server must not start.
const char* open_and_attach() {
  auto opened = open_runtime();
  if (!opened) {
    off_reason = MemoryContextStrdup(TopMemoryContext, opened.error().c_str());
    ereport(WARNING, errmsg("cistern_cache is off: %s", off_reason),
            errdetail("All reads go to storage until the server is restarted."));
    return nullptr;
  }
  the_runtime = opened->release();
  const auto installed = install_hooks(the_runtime->calls);
  return installed ? nullptr : pstrdup(installed.error().c_str());
}

// A crash may be a failed fsync, after which storage lacks writes that the cache has. Recovery
// would see them in the cache and not replay them.
void recover_after_crash(Runtime& cache) {
  const auto control = ControlFile::read();
  cache.store->recover(control ? control->checkpoint_redo : 0);
  if (!control) cache.store->index().clear();
  cache.temp.clear();
  ereport(LOG, errmsg("cistern_cache keeps %lld MB after a crash", used_megabytes(cache)));
}

// The test by which PostgreSQL itself tells that a data directory is free.
bool other_processes_remain() {
  shmid_ds segment{};
  const int id = shmget(static_cast<key_t>(UsedShmemSegID), 0, 0);
  return id < 0 || shmctl(id, IPC_STAT, &segment) != 0 || segment.shm_nattch > 1;
}

Result<void> save(Runtime& cache) {
  if (other_processes_remain()) return std::unexpected("server processes are still running");
  if (cache.store->health().suspended()) return std::unexpected("the disk is failing");
  // The exit code cannot tell a clean stop: it is 0 after an immediate shutdown too.
  const auto control = ControlFile::read();
  if (!control) return std::unexpected(control.error());
  if (control->shut_down) cache.store->drain(cache.store->queued());
  cache.store->recover(control->shut_down ? std::nullopt : std::optional(control->checkpoint_redo));
  cache.temp.clear();
  // After a clean stop the cache outlives a reboot, so storage's copy of each page must too.
  const auto sync = control->shut_down && !control->all_synced ? ControlFile::Sync::EachFileStamped
                                                               : ControlFile::Sync::No;
  return save_index(cache.folder, *cache.store, control->describe(cache.layout, sync));
}

void stop_runtime(int /*code*/, Datum /*argument*/) {
  if (!proc_exit_inprogress) return;  // Only the server's shared memory ends, after a crash.
  log_faults();
  without_exceptions([] {
    if (const auto saved = save(*the_runtime); !saved) {
      ereport(LOG, errmsg("cistern_cache will start empty: %s", saved.error().c_str()));
    }
  });
  the_runtime->folder.unlock();
}

void log_fault(Fault fault, const FaultReport& report) {
  const Path path = the_runtime->layout.path_of(report.key.segment());
  const uint32_t block = report.key.block % kSegmentPages;
  const char* reason = strerror(report.error);
  const char* message = "";
  switch (fault) {
    case Fault::Read: message = psprintf("could not read from its disk: %s", reason); break;
    case Fault::Write: message = psprintf("could not write to its disk: %s", reason); break;
    case Fault::Temp: message = psprintf("could not write a temporary file: %s", reason); break;
    case Fault::Suspended: message = "has stopped using its disk after repeated errors"; break;
    case Fault::Checksum:
      message = psprintf("found its copy of block %u of \"%s\" damaged", block, path.data());
      break;
    case Fault::Stale:
      message = psprintf("found its copy of block %u of \"%s\" different from storage", block,
                         path.data());
      break;
  }
  ereport(WARNING, errmsg("cistern_cache %s", message),
          errdetail("Storage is used instead. Further faults of this kind are only counted, until "
                    "cistern_cache_reset() or a restart."));
}

}  // namespace

Runtime::Runtime(Folder opened_folder, std::unique_ptr<Store> opened_store,
                 SharedArray<SharedState> shared_state)
    : folder(std::move(opened_folder)),
      store(std::move(opened_store)),
      layout(TABLESPACE_VERSION_DIRECTORY),
      default_temp_limit(default_temp_bytes(folder.free_bytes())),
      shared(std::move(shared_state)),
      temp(folder, shared->temp, store->health(), host),
      calls({*store, host, layout}, temp) {}

Runtime* runtime() { return the_runtime; }

const char* why_off() { return off_reason; }

void start_runtime() {
  static bool started_before = false;
  if (!std::exchange(started_before, true)) {
    if (const char* refusal = without_exceptions(open_and_attach)) {
      ereport(FATAL, errmsg("cistern_cache cannot attach to this server: %s", refusal));
    }
  } else if (the_runtime != nullptr) {
    without_exceptions([] { recover_after_crash(*the_runtime); });
  }
  if (the_runtime == nullptr) return;

  SharedState& shared = the_runtime->shared[0];
  shared.sleeping_filler = nullptr;
  shared.follow_mutex.reset();
  shared.follow = {};
  the_runtime->host.register_wait_event();
  on_shmem_exit(stop_runtime, 0);
}

void log_faults() {
  for (const Fault fault : kFaults) {
    if (const auto report = the_runtime->store->health().take_report(fault)) {
      log_fault(fault, *report);
    }
  }
}

}  // namespace cistern::cache
