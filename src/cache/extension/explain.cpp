#include "cache/extension/explain.h"

#include "cache/extension/plan_reads.h"
#include "cache/extension/runtime.h"
// Last, as it asks.
#include "cache/extension/server.h"

extern "C" {
#include <access/parallel.h>
#include <commands/explain.h>
#include <executor/executor.h>
#include <tcop/tcopprot.h>
#if PG_MAJORVERSION_NUM >= 18
#include <commands/explain_format.h>
#include <commands/explain_state.h>
#endif
}

namespace cistern::cache {
namespace {

ExecutorStart_hook_type next_executor_start = nullptr;
ExecutorEnd_hook_type next_executor_end = nullptr;

void show_reads(PlanState* node, ExplainState* output) {
  if (!output->analyze || !output->buffers) return;
  const auto reads = reads_of(node);
  if (!reads) return;
  const auto hits = static_cast<int64>(reads->tier_hits);
  const auto misses = static_cast<int64>(reads->storage_reads);
  if (output->format != EXPLAIN_FORMAT_TEXT) {
    ExplainPropertyInteger("Tier Hit Blocks", nullptr, hits, output);
    ExplainPropertyInteger("Storage Read Blocks", nullptr, misses, output);
  } else if (hits > 0 || misses > 0) {
    ExplainPropertyText(
        "Tiered Cache",
        psprintf("tier hit=" INT64_FORMAT " storage read=" INT64_FORMAT, hits, misses), output);
  }
}

#if PG_MAJORVERSION_NUM >= 18

explain_per_node_hook_type next_explain_node = nullptr;

void explain_node(PlanState* node, List* ancestors, const char* relationship, const char* name,
                  ExplainState* output) {
  if (next_explain_node) next_explain_node(node, ancestors, relationship, name, output);
  show_reads(node, output);
}

bool may_be_explained(const QueryDesc* /*query*/) { return true; }

void explain_plan(QueryDesc* /*query*/) {}

void install_output_hook() {
  next_explain_node = std::exchange(explain_per_node_hook, explain_node);
}

#else

// Before 18 there is no hook for output. But EXPLAIN ends the executor while the plan's group is
// still open, so the totals can be added then, to the state that ExplainOneQuery_hook was given.
struct Explaining {
  ExplainState* output = nullptr;
  const char* text = nullptr;
};

Explaining explaining;
ExplainOneQuery_hook_type next_explain_query = nullptr;

#if PG_MAJORVERSION_NUM == 17
constexpr ExplainOneQuery_hook_type kPlanAndExplain = standard_ExplainOneQuery;
#else
// What the server does when there is no hook; 15 and 16 do not export it.
void plan_and_explain(Query* query, int options, IntoClause* into, ExplainState* output,
                      const char* text, ParamListInfo parameters, QueryEnvironment* environment) {
  const BufferUsage buffers_before = pgBufferUsage;
  instr_time start;
  INSTR_TIME_SET_CURRENT(start);
  PlannedStmt* plan = pg_plan_query(query, text, options, parameters);
  instr_time duration;
  INSTR_TIME_SET_CURRENT(duration);
  INSTR_TIME_SUBTRACT(duration, start);
  BufferUsage buffers{};
  BufferUsageAccumDiff(&buffers, &pgBufferUsage, &buffers_before);
  ExplainOnePlan(plan, into, output, text, parameters, environment, &duration,
                 output->buffers ? &buffers : nullptr);
}
constexpr ExplainOneQuery_hook_type kPlanAndExplain = plan_and_explain;
#endif

void explain_query(Query* query, int options, IntoClause* into, ExplainState* output,
                   const char* text, ParamListInfo parameters, QueryEnvironment* environment) {
  const Explaining outer = std::exchange(explaining, {output, text});
  PG_TRY();
  {
    const auto explain = next_explain_query ? next_explain_query : kPlanAndExplain;
    explain(query, options, into, output, text, parameters, environment);
  }
  PG_FINALLY();
  {
    explaining = outer;
  }
  PG_END_TRY();
}

// Queries that run inside the explained one have other text.
bool may_be_explained(const QueryDesc* query) {
  return explaining.output != nullptr && query->sourceText == explaining.text;
}

void explain_plan(QueryDesc* query) {
  if (may_be_explained(query)) show_reads(query->planstate, explaining.output);
}

void install_output_hook() {
  next_explain_query = std::exchange(ExplainOneQuery_hook, explain_query);
}

#endif

void executor_start(QueryDesc* query, int flags) {
  (next_executor_start ? next_executor_start : standard_ExecutorStart)(query, flags);
  if ((query->instrument_options & INSTRUMENT_BUFFERS) != 0 && cache_is_on() &&
      (IsParallelWorker() || may_be_explained(query))) {
    track_plan(query);
  }
}

void executor_end(QueryDesc* query) {
  if (IsParallelWorker()) report_to_leader(query->estate);
  explain_plan(query);
  (next_executor_end ? next_executor_end : standard_ExecutorEnd)(query);
}

}  // namespace

void install_explain_hooks() {
  next_executor_start = std::exchange(ExecutorStart_hook, executor_start);
  next_executor_end = std::exchange(ExecutorEnd_hook, executor_end);
  install_output_hook();
}

}  // namespace cistern::cache
