#include "cache/extension/server_host.h"

#include "cache/extension/plan_reads.h"
#include "cache/extension/runtime.h"
#include "cache/extension/settings.h"
#include "cache/store/sizing.h"
// Last, as it asks.
#include "cache/extension/server.h"

extern "C" {
#include <access/xlog.h>
#include <storage/latch.h>
#include <storage/lwlock.h>
#include <utils/backend_status.h>
#include <utils/wait_event.h>
}

namespace cistern::cache {
namespace {

constexpr const char* kWaitEvent = "CisternCacheRead";

}  // namespace

#if PG_MAJORVERSION_NUM >= 17
void ServerHost::request_wait_event() {}

void ServerHost::register_wait_event() { wait_event_ = WaitEventExtensionNew(kWaitEvent); }
#else
// Before 17, the only wait events that an extension can name are those of its locks.
void ServerHost::request_wait_event() { RequestNamedLWLockTranche(kWaitEvent, 1); }

void ServerHost::register_wait_event() {
  wait_event_ = PG_WAIT_LWLOCK | GetNamedLWLockTranche(kWaitEvent)->lock.tranche;
}
#endif

void ServerHost::begin_tier_wait() {
  interrupted_wait_event_ = *my_wait_event_info;
  pgstat_report_wait_start(wait_event_);
}

void ServerHost::end_tier_wait() { pgstat_report_wait_start(interrupted_wait_event_); }

Lsn ServerHost::redo_pointer() {
  if (!IsUnderPostmaster) return 0;  // The postmaster must stay clear of the server's spinlocks.
  const Lsn redo = GetRedoRecPtr();
  // A checkpoint syncs its own writes, so they count as made just before it began.
  return MyBackendType == B_CHECKPOINTER && redo != 0 ? redo - kLsnAlignment : redo;
}

bool ServerHost::verifying() { return settings().verify; }

uint64_t ServerHost::temp_limit() {
  if (!runtime()->is_on()) return 0;
  const int size = settings().temp_size_mb;
  return size == kAutomatic ? runtime()->shared->automatic_temp_limit.load() : size * kMegabyte;
}

// A checkpoint writes the hottest pages in bursts, and the last one runs after the filler has left.
Store::Writer ServerHost::writer() {
  return MyBackendType == B_CHECKPOINTER ? Store::Writer::FillerOrCaller : Store::Writer::Filler;
}

void ServerHost::wake_filler() {
  std::atomic<Latch*>& sleeper = runtime()->shared->sleeping_filler;
  if (sleeper == nullptr) return;
  if (Latch* latch = sleeper.exchange(nullptr)) SetLatch(latch);
}

bool ServerHost::reading_for_others() {
#if PG_MAJORVERSION_NUM >= 18
  if (MyBackendType == B_IO_WORKER) return true;
#endif
  return submitting_;
}

void ServerHost::count_for_statement(const Usage& usage) {
  if (const auto query = static_cast<uint64_t>(pgstat_get_my_query_id())) {
    runtime()->queries.add({pack(GetOuterUserId(), MyDatabaseId), query}, usage);
  }
  count_for_plans(usage);
}

void ServerHost::count_for_file(const Fork& fork, const Usage& usage) {
  Runtime& cache = *runtime();
  cache.shared->total.add(usage);
  cache.databases.add({.low = fork.database}, usage);
  cache.relations.add({pack(fork.tablespace, fork.database), fork.relation}, usage);
}

}  // namespace cistern::cache
