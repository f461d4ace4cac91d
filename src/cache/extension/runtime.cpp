#include "cache/extension/runtime.h"

#include <sys/shm.h>
#include <unistd.h>

#include <cstdlib>
#include <filesystem>
#include <mutex>

#include "cache/extension/capacity.h"
#include "cache/extension/control_file.h"
#include "cache/extension/settings.h"
#include "cache/intercept/hooks.h"
#include "cache/store/sizing.h"
// Last, as it asks.
#include "cache/extension/server.h"

extern "C" {
#include <common/relpath.h>
#include <postmaster/postmaster.h>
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

constexpr const char* kNoDirectory = "cistern_cache.directory is not set";
constexpr const char* kNoSize = "cistern_cache.size is 0";

Result<Folder> open_folder() {
  const std::string directory = settings().directory;
  if (directory.empty()) return std::unexpected(kNoDirectory);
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

void log_start(const Index& index, const LoadOutcome& outcome) {
  const long long size = megabytes(index.capacity());
  if (!outcome.discarded_because.empty()) {
    ereport(LOG, errmsg("cistern_cache starts empty, with room for %lld MB: %s", size,
                        outcome.discarded_because.c_str()));
    return;
  }
  ereport(LOG,
          errmsg("cistern_cache starts warm, with %lld of %lld MB in use", megabytes(index.used()),
                 size),
          outcome.changed_files == 0
              ? 0
              : errdetail("Files that changed while the server was stopped, and whose pages were "
                          "dropped: %zu.",
                          outcome.changed_files));
}

struct Opened {
  Folder folder;
  Result<std::unique_ptr<Store>> store;
  std::string problem;  // Why it holds no pages, if so.
};

// A cache of another size opens as it is, and the filler then resizes it.
Result<Opened> open_disk() {
  auto folder = open_folder();
  if (!folder) return std::unexpected(folder.error());
  // What is of no more use goes before free space is measured.
  TempSpace::remove_twins(*folder);
  unlinkat(folder->fd(), kPagesFiles[1], 0);
  const uint64_t present = Store::existing_capacity(*folder);
  if (present == 0) unlinkat(folder->fd(), kPagesFiles[0], 0);
  const uint64_t wanted = wanted_capacity(*folder, present);
  // If the old index is what memory cannot hold, it goes. If the new one is, the filler says so.
  const bool crowded = wanted < present && !check_memory_for_resize(present, wanted);
  const uint64_t pages = present == 0 || wanted == 0 || crowded ? wanted : present;

  Opened opened{std::move(*folder), {}, pages == 0 ? kNoSize : ""};
  opened.store = Store::open(opened.folder, pages);
  if (!opened.store) {
    opened.problem = opened.store.error();
    opened.store = Store::open(opened.folder, 0);  // A reload can still give it a size.
  }
  if (!opened.store) return std::unexpected(opened.problem);
  Store& store = **opened.store;

  const auto control = ControlFile::read();
  if (!control) return std::unexpected(control.error());
  const Layout layout(TABLESPACE_VERSION_DIRECTORY);
  auto outcome = load_index(opened.folder, store, control->describe(layout));
  if (!outcome) return std::unexpected(outcome.error());
  if (!control->all_synced) store.index().assume_all_written(control->checkpoint_redo);
  if (crowded) outcome->discarded_because = "there is too little memory to resize it";
  if (opened.problem.empty()) log_start(store.index(), *outcome);
  return opened;
}

Result<std::unique_ptr<Runtime>> open_runtime() {
  auto opened = open_disk();
  if (!opened) opened = Opened{Folder(), Store::without_disk(), opened.error()};
  if (!opened->store) return std::unexpected(opened->store.error());
  constexpr const char* kNoMemory = "there is not enough memory for statistics";
  SharedArray<SharedState> shared(1);
  if (!shared) return std::unexpected(kNoMemory);
  auto cache = std::make_unique<Runtime>(std::move(opened->folder), std::move(*opened->store),
                                         std::move(shared));
  if (!cache->has_memory()) return std::unexpected(kNoMemory);

  cache->shared->status_mutex.reset();
  cache->shared->stats_reset = GetCurrentTimestamp();
  cache->set_problem(opened->problem);
  cache->measure_temp_space();
  if (!cache->is_on()) {
    const bool meant = opened->problem == kNoDirectory || opened->problem == kNoSize;
    ereport(meant ? LOG : WARNING, errmsg("cistern_cache is off: %s", opened->problem.c_str()),
            errdetail("All reads go to storage. The view cistern_cache_sizing shows what a cache "
                      "would gain."));
  }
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
  // Unlike the server's own exit callbacks, this one is inherited by every process.
  std::atexit([] { the_runtime->calls.report_reads(); });
  const auto installed = install_hooks(the_runtime->calls);
  return installed ? nullptr : pstrdup(installed.error().c_str());
}

// A crash may be a failed fsync, after which storage lacks writes that the cache has. Recovery
// would see them in the cache and not replay them.
void recover_after_crash(Runtime& cache) {
  const auto control = ControlFile::read();
  cache.store->recover(control ? control->checkpoint_redo : 0);
  if (!control) cache.store->index().clear();
  // The files that the server is told to leave behind must keep their contents.
  if (remove_temp_files_after_crash && !cache.store->health().suspended()) cache.temp.clear();
  if (!cache.is_on()) return;
  ereport(LOG, errmsg("cistern_cache keeps %lld MB after a crash",
                      megabytes(cache.store->index().used())));
}

// The test by which PostgreSQL itself tells that a data directory is free.
bool other_processes_remain() {
  shmid_ds segment{};
  const int id = shmget(static_cast<key_t>(UsedShmemSegID), 0, 0);
  return id < 0 || shmctl(id, IPC_STAT, &segment) != 0 || segment.shm_nattch > 1;
}

Result<void> save(Runtime& cache) {
  if (other_processes_remain()) return std::unexpected("server processes are still running");
  // The calls that follow cannot be given up, so the disk must first show that it answers.
  Store& store = *cache.store;
  if (store.health().suspended() || !store.disk().try_out(store.index().side())) {
    return std::unexpected("the disk is failing");
  }
  // The exit code cannot tell a clean stop: it is 0 after an immediate shutdown too.
  const auto control = ControlFile::read();
  if (!control) return std::unexpected(control.error());
  if (control->shut_down) store.drain(Health::kPatience);
  if (store.health().suspended()) return std::unexpected("the disk is failing");
  store.recover(control->shut_down ? std::nullopt : std::optional(control->checkpoint_redo));
  cache.temp.clear();
  // After a clean stop the cache outlives a reboot, so storage's copy of each page must too.
  const auto sync = control->shut_down && !control->all_synced ? ControlFile::Sync::EachFileStamped
                                                               : ControlFile::Sync::No;
  return save_index(cache.folder, store, control->describe(cache.layout, sync));
}

void stop_runtime(int /*code*/, Datum /*argument*/) {
  if (!proc_exit_inprogress) return;  // Only the server's shared memory ends, after a crash.
  log_faults();
  without_exceptions([] {
    if (!the_runtime->is_on()) return;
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
      shared(std::move(shared_state)),
      temp(folder, shared->temp, store->health(), host),
      calls({*store, host, layout}, temp) {}

void Runtime::set_problem(std::string_view problem) {
  Problem text{};
  problem.copy(text.data(), text.size() - 1);
  const std::lock_guard lock(shared->status_mutex);
  shared->problem = text;
}

void Runtime::measure_temp_space() {
  shared->automatic_temp_limit = default_temp_bytes(folder.free_bytes() + shared->temp.used);
}

Runtime* runtime() { return the_runtime; }

const char* why_off() {
  if (the_runtime == nullptr) return off_reason;
  if (the_runtime->folder && settings().size_mb == 0) return kNoSize;
  const Problem problem = [] {
    const std::lock_guard lock(the_runtime->shared->status_mutex);
    return the_runtime->shared->problem;
  }();
  return problem[0] != '\0' ? pstrdup(problem.data()) : kNoSize;
}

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
  shared.status_mutex.reset();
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
