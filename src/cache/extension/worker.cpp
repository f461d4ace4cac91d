#include "cache/extension/worker.h"

#include <dlfcn.h>
#include <fcntl.h>

#include "cache/extension/server.h"

extern "C" {
#include <postmaster/bgworker.h>
#include <postmaster/interrupt.h>
#include <storage/ipc.h>
#include <storage/latch.h>
#include <utils/guc.h>
#include <utils/wait_event.h>
}

namespace cistern::cache {
namespace {

constexpr int kRestartSeconds = 5;

// Before 17 a worker's library name is limited to 95 bytes. The server knows a loaded library by
// its inode, so any other name for the file will do.
const char* short_library_path() {
  if (strlen(library_path()) < sizeof BackgroundWorker::bgw_library_name) return library_path();
  static const int fd = open(library_path(), O_RDONLY | O_CLOEXEC);
  return psprintf("/proc/self/fd/%d", fd);
}

}  // namespace

const char* library_path() {
  Dl_info library{};
  dladdr(reinterpret_cast<void*>(&library_path), &library);
  return library.dli_fname;
}

void register_worker(const char* name, const char* function) {
  BackgroundWorker worker{};
  worker.bgw_flags = BGWORKER_SHMEM_ACCESS;
  worker.bgw_start_time = BgWorkerStart_PostmasterStart;
  worker.bgw_restart_time = kRestartSeconds;
  strlcpy(worker.bgw_name, name, sizeof worker.bgw_name);
  strlcpy(worker.bgw_type, name, sizeof worker.bgw_type);
  strlcpy(worker.bgw_library_name, short_library_path(), sizeof worker.bgw_library_name);
  strlcpy(worker.bgw_function_name, function, sizeof worker.bgw_function_name);
  RegisterBackgroundWorker(&worker);
}

void start_worker() {
  pqsignal(SIGHUP, SignalHandlerForConfigReload);
  pqsignal(SIGTERM, SignalHandlerForShutdownRequest);
  BackgroundWorkerUnblockSignals();
}

void restart_worker() { proc_exit(1); }

bool worker_wait(long milliseconds, int socket, int socket_events) {
  if (ShutdownRequestPending) return false;
  const int events = WL_LATCH_SET | WL_TIMEOUT | WL_EXIT_ON_PM_DEATH;
  if (socket < 0) {
    WaitLatch(MyLatch, events, milliseconds, PG_WAIT_EXTENSION);
  } else {
    WaitLatchOrSocket(MyLatch, events | socket_events, socket, milliseconds, PG_WAIT_EXTENSION);
  }
  ResetLatch(MyLatch);
  if (ConfigReloadPending) {
    ConfigReloadPending = false;
    ProcessConfigFile(PGC_SIGHUP);
  }
  return !ShutdownRequestPending;
}

}  // namespace cistern::cache
