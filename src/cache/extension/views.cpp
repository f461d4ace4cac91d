// The functions behind the views. Their columns are declared in the extension's SQL script.

#include <mutex>

#include "cache/extension/runtime.h"
// Last, as server.h asks.
#include "cache/extension/sql_function.h"

extern "C" {
#include <catalog/pg_proc.h>
#include <funcapi.h>
#include <utils/builtins.h>
#include <utils/fmgrprotos.h>
#include <utils/hsearch.h>
#include <utils/lsyscache.h>
#include <utils/syscache.h>
#include <utils/timestamp.h>
#include <utils/tuplestore.h>
}

namespace cistern::cache {
namespace {

// The rows that a function returns, built one value at a time. Columns left out are null.
class Rows {
 public:
  explicit Rows(FunctionCallInfo call)
      : result_(reinterpret_cast<ReturnSetInfo*>(call->resultinfo)) {
    InitMaterializedSRF(call, 0);
    nulls_.fill(true);
  }

  Rows& count(uint64_t value) { return add(Int64GetDatum(static_cast<int64>(value))); }
  Rows& bytes_in(uint64_t pages) { return count(pages * kPageSize); }
  Rows& oid(uint64_t value) { return add(ObjectIdGetDatum(static_cast<Oid>(value))); }
  Rows& real(double value) { return add(Float8GetDatum(value)); }
  Rows& real(std::optional<double> value) { return value ? real(*value) : null(); }
  Rows& share(uint64_t part, uint64_t whole) {
    return whole > 0 ? real(static_cast<double>(part) / static_cast<double>(whole)) : null();
  }
  Rows& milliseconds(std::optional<Clock::duration> time) {
    return time ? real(std::chrono::duration<double, std::milli>(*time).count()) : null();
  }
  Rows& words(const char* value) { return *value ? add(CStringGetTextDatum(value)) : null(); }
  Rows& time(int64_t value) { return value != 0 ? add(TimestampTzGetDatum(value)) : null(); }

  Rows& usage(const Usage& reads) {
    count(reads.tier_hits).count(reads.storage_reads).count(reads.os_cache_reads);
    // Reads that the OS answered say nothing about the cache. Where they are over 99% of all, a
    // ratio of the rest would pass for more than it is.
    const uint64_t all = reads.tier_hits + reads.storage_reads;
    const uint64_t asked = all - std::min(reads.os_cache_reads, reads.storage_reads);
    share(reads.tier_hits, asked * 100 >= all ? asked : 0);
    milliseconds(std::chrono::nanoseconds(reads.tier_time));
    return milliseconds(std::chrono::nanoseconds(reads.storage_time));
  }

  Rows& pass(const FollowStatus::Pass& pages) {
    return count(pages.listed).count(pages.found).count(pages.loaded);
  }

  void end_row() {
    tuplestore_putvalues(result_->setResult, result_->setDesc, values_.data(), nulls_.data());
    nulls_.fill(true);
    column_ = 0;
  }

 private:
  static constexpr size_t kMostColumns = 32;

  Rows& null() {
    ++column_;
    return *this;
  }

  Rows& add(Datum value) {
    values_[column_] = value;
    nulls_[column_++] = false;
    return *this;
  }

  ReturnSetInfo* result_;
  std::array<Datum, kMostColumns> values_{};
  std::array<bool, kMostColumns> nulls_{};
  size_t column_ = 0;
};

Datum stats_rows(FunctionCallInfo call) {
  Rows rows(call);
  if (runtime() == nullptr) {
    rows.words("off").words(why_off()).count(0).count(0).end_row();
    return 0;
  }
  Runtime& cache = *runtime();
  const Index& index = cache.store->index();
  const Health& health = cache.store->health();
  const Store::Counters& counters = cache.store->counters();
  const TempSpace::Counters& temp = cache.shared->temp;

  if (cache.is_on()) {
    const Suspension suspension = health.suspension();
    rows.words(suspension == Suspension::None ? "on" : "suspended").words(describe(suspension));
  } else {
    rows.words("off").words(why_off());
  }
  rows.bytes_in(index.capacity()).bytes_in(index.used()).count(index.bytes());
  rows.usage(cache.shared->total.load());
  rows.count(counters.pages_written).count(cache.store->queued()).count(counters.pages_dropped);
  rows.count(index.evictions());
  rows.count(health.count(Fault::Read)).count(health.count(Fault::Write));
  rows.count(health.count(Fault::Checksum));
  rows.count(counters.pages_verified).count(health.count(Fault::Stale));
  rows.count(cache.host.temp_limit()).count(temp.used).count(temp.overflows);
  rows.count(health.count(Fault::Temp));
  rows.time(cache.shared->stats_reset).end_row();
  return 0;
}

// See the script that declares the function.
void require_access_to_stats(FunctionCallInfo call) {
  const Datum stats = ObjectIdGetDatum(
      GetSysCacheOid3(PROCNAMEARGSNSP, Anum_pg_proc_oid, CStringGetDatum("cistern_cache_stats"),
                      PointerGetDatum(buildoidvector(nullptr, 0)),
                      ObjectIdGetDatum(get_func_namespace(call->flinfo->fn_oid))));
  if (!DatumGetBool(
          DirectFunctionCall2(has_function_privilege_id, stats, CStringGetTextDatum("execute")))) {
    ereport(ERROR, errcode(ERRCODE_INSUFFICIENT_PRIVILEGE),
            errmsg("permission denied for function cistern_cache_stats"));
  }
}

Datum more_stats_rows(FunctionCallInfo call) {
  require_access_to_stats(call);
  Rows rows(call);
  if (runtime() != nullptr) {
    const SharedState& shared = runtime()->shared[0];
    Store& store = *runtime()->store;
    const auto if_so = [](bool so, double value) {
      return so ? std::optional(value) : std::nullopt;
    };
    const Usage reads = shared.total.load();
    rows.share(reads.tier_hits, reads.tier_hits + reads.storage_reads);
    rows.milliseconds(store.demand().time_saved());
    rows.real(if_so(store.index().leaving_capacity() != 0, shared.resize_progress));
    rows.real(if_so(shared.refill == RefillState::Running, shared.refill_progress));
    rows.count(shared.pages_refilled).count(store.health().suspensions());
  }
  rows.end_row();
  return 0;
}

Datum sizing_rows(FunctionCallInfo call) {
  Rows rows(call);
  if (runtime() == nullptr) return 0;
  Store& store = *runtime()->store;
  const MissCurve::Points points = store.demand().curve().points();
  for (size_t at = 0; points.reads > 0 && at < points.all.size(); ++at) {
    const MissCurve::Point& point = points.all[at];
    rows.bytes_in(point.pages).count(points.reads).count(point.all_hits());
    rows.share(point.all_hits(), points.reads);
    rows.milliseconds(store.demand().time_saved_by(point.hits)).end_row();
    if (at + 1 >= points.useful && point.pages >= store.index().capacity()) break;
  }
  return 0;
}

struct RelationPages {
  Fork relation;  // The key, with the fork's number left at zero.
  uint64_t pages;
};

HTAB* count_pages_by_relation(Index& index) {
  HASHCTL shape{};
  shape.keysize = sizeof(Fork);
  shape.entrysize = sizeof(RelationPages);
  shape.hcxt = CurrentMemoryContext;
  HTAB* table =
      hash_create("cached relations", 1024, &shape, HASH_ELEM | HASH_BLOBS | HASH_CONTEXT);
  for (uint64_t set = 0; set < index.set_count(); ++set) {
    CHECK_FOR_INTERRUPTS();
    std::array<PageKey, kWays> keys;
    for (PageKey& key : index.list(set, keys)) {
      key.fork.number = 0;
      bool known = false;
      auto* entry = static_cast<RelationPages*>(hash_search(table, &key.fork, HASH_ENTER, &known));
      entry->pages = known ? entry->pages + 1 : 1;
    }
  }
  return table;
}

Datum contents_rows(FunctionCallInfo call) {
  Rows rows(call);
  if (runtime() == nullptr) return 0;
  HASH_SEQ_STATUS cursor;
  hash_seq_init(&cursor, count_pages_by_relation(runtime()->store->index()));
  while (const auto* entry = static_cast<RelationPages*>(hash_seq_search(&cursor))) {
    const Fork& relation = entry->relation;
    rows.oid(relation.tablespace).oid(relation.database).oid(relation.relation);
    rows.bytes_in(entry->pages).end_row();
  }
  return 0;
}

// ServerHost makes the keys that `add_key` takes apart.
Datum tally_rows(FunctionCallInfo call, Tally Runtime::* which,
                 void (*add_key)(Rows&, const Tally::Key&)) {
  Rows rows(call);
  if (runtime() == nullptr) return 0;
  const Tally& tally = runtime()->*which;
  for (size_t position = 0; position < tally.capacity(); ++position) {
    if (const auto row = tally.row(position)) {
      add_key(rows, row->key);
      rows.usage(row->usage).end_row();
    }
  }
  return 0;
}

Datum database_rows(FunctionCallInfo call) {
  return tally_rows(call, &Runtime::databases,
                    [](Rows& rows, const Tally::Key& key) { rows.oid(key.low); });
}

Datum relation_rows(FunctionCallInfo call) {
  return tally_rows(call, &Runtime::relations, [](Rows& rows, const Tally::Key& key) {
    rows.oid(key.high >> 32).oid(key.high).oid(key.low);
  });
}

Datum query_rows(FunctionCallInfo call) {
  return tally_rows(call, &Runtime::queries, [](Rows& rows, const Tally::Key& key) {
    rows.oid(key.high >> 32).oid(key.high).count(key.low);
  });
}

FollowStatus follow_status() {
  if (runtime() == nullptr) return {};
  const std::lock_guard lock(runtime()->shared->status_mutex);
  return runtime()->shared->follow;
}

const char* state_name(FollowStatus::State state) {
  switch (state) {
    case FollowStatus::State::Off: break;
    case FollowStatus::State::Waiting: return "waiting";
    case FollowStatus::State::Following: return "following";
    case FollowStatus::State::Resting: return "resting";
    case FollowStatus::State::Failed: return "failed";
  }
  return "off";
}

Datum standby_rows(FunctionCallInfo call) {
  const FollowStatus status = follow_status();
  Rows rows(call);
  rows.words(state_name(status.state)).words(status.problem.data());
  rows.count(status.passes).real(status.progress);
  rows.pass(status.current).pass(status.last).time(status.last_end).end_row();
  return 0;
}

}  // namespace

CISTERN_SQL_FUNCTION(cistern_cache_stats, stats_rows)
CISTERN_SQL_FUNCTION(cistern_cache_more_stats, more_stats_rows)
CISTERN_SQL_FUNCTION(cistern_cache_sizing, sizing_rows)
CISTERN_SQL_FUNCTION(cistern_cache_contents, contents_rows)
CISTERN_SQL_FUNCTION(cistern_cache_database_reads, database_rows)
CISTERN_SQL_FUNCTION(cistern_cache_relation_reads, relation_rows)
CISTERN_SQL_FUNCTION(cistern_cache_query_reads, query_rows)
CISTERN_SQL_FUNCTION(cistern_cache_standby, standby_rows)

}  // namespace cistern::cache
