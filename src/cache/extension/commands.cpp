// The SQL functions that change the cache. The extension's script keeps them from ordinary roles.

#include "cache/extension/runtime.h"
// Last, as server.h asks.
#include "cache/extension/sql_function.h"

extern "C" {
#include <access/relation.h>
#include <storage/bufmgr.h>
#include <storage/smgr.h>
#include <utils/builtins.h>
#include <utils/rel.h>
#include <utils/timestamp.h>
}

namespace cistern::cache {
namespace {

Runtime& running_cache() {
  if (!cache_is_on()) {
    ereport(ERROR, errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
            errmsg("cistern_cache is off: %s", why_off()));
  }
  return *runtime();
}

Fork fork_of(Relation relation, ForkNumber fork) {
  const auto number = static_cast<uint32_t>(fork);
#if PG_MAJORVERSION_NUM == 15
  const RelFileNode& file = relation->rd_node;
  return {file.spcNode, file.dbNode, file.relNode, number};
#else
  const RelFileLocator& file = relation->rd_locator;
  return {file.spcOid, file.dbOid, file.relNumber, number};
#endif
}

// The cache refuses a page while it is being written, or while an earlier copy waits in the queue.
// Both pass quickly, so this tries again for a while.
int64 load_run(Runtime& cache, const PageRun& run) {
  constexpr int kAttempts = 12;
  for (int attempt = 1;; ++attempt) {
    CHECK_FOR_INTERRUPTS();
    const auto warmed = cache.calls.warm(run);
    if (!warmed) {
      ereport(ERROR, errcode_for_file_access(),
              errmsg("could not read file \"%s\": %m",
                     cache.layout.path_of(run.first.segment()).data()));
    }
    const int64 pages = warmed->present + warmed->loaded;
    if (pages == run.count || attempt == kAttempts || !cache.store->serving()) {
      return pages;
    }
    pg_usleep(250L << attempt);
  }
}

int64 load_fork(Runtime& cache, const Fork& fork, uint64_t blocks) {
  static_assert(kSegmentPages % RelationFile::kMostPages == 0);
  int64 pages = 0;
  for (uint64_t block = 0; block < blocks; block += RelationFile::kMostPages) {
    const auto count = static_cast<uint32_t>(std::min(blocks - block, RelationFile::kMostPages));
    pages += load_run(cache, {{fork, static_cast<uint32_t>(block)}, count});
  }
  return pages;
}

Datum prewarm(PG_FUNCTION_ARGS) {
  Runtime& cache = running_cache();
  // NOLINTNEXTLINE(performance-no-int-to-ptr): a Datum is an integer.
  const ForkNumber fork = forkname_to_number(text_to_cstring(PG_GETARG_TEXT_PP(1)));
  Relation relation = relation_open(PG_GETARG_OID(0), AccessShareLock);
  if (!RELKIND_HAS_STORAGE(relation->rd_rel->relkind) || RelationUsesLocalBuffers(relation)) {
    ereport(ERROR, errcode(ERRCODE_WRONG_OBJECT_TYPE),
            errmsg("cannot prewarm \"%s\"", RelationGetRelationName(relation)),
            errdetail("It is temporary, or has no pages of its own."));
  }
  const BlockNumber blocks = smgrexists(RelationGetSmgr(relation), fork)
                                 ? RelationGetNumberOfBlocksInFork(relation, fork)
                                 : 0;
  const int64 pages = load_fork(cache, fork_of(relation, fork), blocks);
  relation_close(relation, AccessShareLock);
  PG_RETURN_INT64(pages);
}

Datum reset_pages(FunctionCallInfo /*call*/) {
  Runtime& cache = running_cache();
  cache.shared->refill = RefillState::Over;
  cache.store->index().clear();
  cache.store->health().resume();
  PG_RETURN_VOID();
}

Datum reset_stats(FunctionCallInfo /*call*/) {
  Runtime& cache = runtime() != nullptr ? *runtime() : running_cache();
  cache.store->reset_counts();
  cache.shared->pages_refilled = 0;
  cache.shared->total.clear();
  cache.shared->temp.overflows = 0;
  cache.databases.clear();
  cache.relations.clear();
  cache.queries.clear();
  cache.shared->stats_reset = GetCurrentTimestamp();
  PG_RETURN_VOID();
}

}  // namespace

CISTERN_SQL_FUNCTION(cistern_cache_prewarm, prewarm)
CISTERN_SQL_FUNCTION(cistern_cache_reset, reset_pages)
CISTERN_SQL_FUNCTION(cistern_cache_reset_stats, reset_stats)

}  // namespace cistern::cache
