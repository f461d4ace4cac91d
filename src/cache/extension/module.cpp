// The library's entry point.

#include "cache/extension/async_reads.h"
#include "cache/extension/explain.h"
#include "cache/extension/runtime.h"
#include "cache/extension/settings.h"
#include "cache/extension/worker.h"
#include "cache/intercept/hooks.h"
// Last, as server.h asks.
#include "cache/extension/sql_function.h"

extern "C" {
#include <storage/ipc.h>

// With this the server refuses a library that was built for another major version.
PG_MODULE_MAGIC;
}

namespace cistern::cache {
namespace {

shmem_request_hook_type next_shmem_request = nullptr;
shmem_startup_hook_type next_shmem_startup = nullptr;

void shmem_request() {
  if (next_shmem_request) next_shmem_request();
  ServerHost::request_wait_event();
}

// Runs in the postmaster while it has no children: at the start, and again after each crash.
void shmem_startup() {
  if (next_shmem_startup) next_shmem_startup();
  start_runtime();
  if (runtime() != nullptr) attach_to_async_reads();
}

const char* reason_to_refuse_server() {
  const auto io_uring = PG_MAJORVERSION_NUM == 18 ? IoUring::OnlyReads : IoUring::Unknown;
  const auto checked = check_imports(executable_imports(), io_uring);
  return checked ? nullptr : pstrdup(checked.error().c_str());
}

void preload() {
  mark_preloaded();
  define_settings();
  // A single-user session changes pg_control, so the next start discards the cache.
  if (!IsPostmasterEnvironment) return;
  if (const char* reason = without_exceptions(reason_to_refuse_server)) {
    ereport(FATAL, errmsg("cistern_cache cannot attach to this server: %s", reason),
            errhint("Remove it from shared_preload_libraries."));
  }
  next_shmem_request = std::exchange(shmem_request_hook, shmem_request);
  next_shmem_startup = std::exchange(shmem_startup_hook, shmem_startup);
  install_explain_hooks();
  register_worker("cistern_cache filler", "cistern_cache_filler_main");
  register_worker("cistern_cache follower", "cistern_cache_follower_main");
}

}  // namespace

// NOLINTNEXTLINE(bugprone-reserved-identifier): the server looks for this name.
extern "C" PGDLLEXPORT void _PG_init() {
  if (process_shared_preload_libraries_in_progress) preload();
}

}  // namespace cistern::cache
