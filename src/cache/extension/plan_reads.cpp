#include "cache/extension/plan_reads.h"

#include "cache/extension/runtime.h"
#include "cache/store/saved_index.h"
// Last, as it asks.
#include "cache/extension/server.h"

extern "C" {
#include <access/parallel.h>
#include <executor/executor.h>
#include <nodes/nodeFuncs.h>
#include <storage/proc.h>
}

namespace cistern::cache {
namespace {

struct NodeReads {
  PlanState* node;
  ExecProcNodeMtd run;    // What `run_counting` stands in for.
  NodeReads* next_timed;  // See `can_wrap`.
  Usage own;
  Usage workers;
  bool gathered;
};

// Allocated zeroed in the executor's memory.
struct TrackedPlan {
  TrackedPlan* next;
  EState* executor;
  PlanState* root;
  std::span<NodeReads> nodes;  // By plan_node_id, which leader and workers agree on.
  NodeReads* first_timed;
  uint64_t text_hash;
  bool awaits_workers;
  MemoryContextCallback on_free;
};

TrackedPlan* tracked_plans = nullptr;
Usage process_reads;

TrackedPlan* find_plan(const EState* executor) {
  TrackedPlan* plan = tracked_plans;
  while (plan != nullptr && plan->executor != executor) plan = plan->next;
  return plan;
}

void forget_plan(void* freed) {
  TrackedPlan** link = &tracked_plans;
  while (*link != freed) link = &(*link)->next;
  *link = (*link)->next;
}

template <typename Visit>
void for_each_child(PlanState* node, Visit visit) {
  bool (*walker)(PlanState*, void*) = [](PlanState* child, void* context) {
    (*static_cast<Visit*>(context))(child);
    return false;
  };
#if PG_MAJORVERSION_NUM == 15
  planstate_tree_walker(node, reinterpret_cast<bool (*)()>(reinterpret_cast<void (*)()>(walker)),
                        &visit);
#else
  planstate_tree_walker(node, walker, &visit);
#endif
}

TupleTableSlot* run_counting(PlanState* node) {
  NodeReads& reads = find_plan(node->state)->nodes[node->plan->plan_node_id];
  const uint64_t hits_before = process_reads.tier_hits;
  const uint64_t misses_before = process_reads.storage_reads;
  TupleTableSlot* row = reads.run(node);
  reads.own.tier_hits += process_reads.tier_hits - hits_before;
  reads.own.storage_reads += process_reads.storage_reads - misses_before;
  return row;
}

// Nodes that build a hash table or a bitmap are not run through their function pointer, and a
// parallel hash join replaces its own. For those, a running timer shows when they are at work.
bool can_wrap(PlanState* node) {
  return !(IsA(node, HashState) || IsA(node, BitmapIndexScanState) || IsA(node, BitmapAndState) ||
           IsA(node, BitmapOrState) || (IsA(node, HashJoinState) && node->plan->parallel_aware));
}

int highest_node_id(PlanState* node) {
  int highest = node->plan->plan_node_id;
  for_each_child(node,
                 [&](PlanState* child) { highest = std::max(highest, highest_node_id(child)); });
  return highest;
}

void track_node(TrackedPlan& plan, PlanState* node) {
  NodeReads& reads = plan.nodes[node->plan->plan_node_id];
  if (reads.node != nullptr) return;  // Several expressions can share a subplan.
  reads.node = node;
  if (can_wrap(node)) {
    reads.run = std::exchange(node->ExecProcNodeReal, run_counting);
  } else if (node->instrument != nullptr) {
    node->instrument->need_timer = true;
    reads.next_timed = std::exchange(plan.first_timed, &reads);
  }
  for_each_child(node, [&](PlanState* child) { track_node(plan, child); });
}

// The query's text tells apart the plans that one leader has open.
Tally::Key node_key(const TrackedPlan& plan, int leader, size_t node_id) {
  return {pack(leader, node_id), plan.text_hash};
}

// Adds the work of each Gather's workers to it and to the nodes above it, and returns that.
Usage gather_upwards(TrackedPlan& plan, PlanState* node) {
  NodeReads& reads = plan.nodes[node->plan->plan_node_id];
  Usage below;
  if (std::exchange(reads.gathered, true)) return below;
  for_each_child(node, [&](PlanState* child) { below += gather_upwards(plan, child); });
  if (IsA(node, GatherState) || IsA(node, GatherMergeState)) {
    below += plan.nodes[outerPlanState(node)->plan->plan_node_id].workers;
  }
  reads.workers += below;
  return below;
}

void collect_from_workers(TrackedPlan& plan) {
  if (!std::exchange(plan.awaits_workers, false)) return;
  for (size_t id = 0; id < plan.nodes.size(); ++id) {
    plan.nodes[id].workers = runtime()->plan_nodes.take(node_key(plan, MyProcPid, id));
  }
  gather_upwards(plan, plan.root);
}

}  // namespace

void count_for_plans(const Usage& usage) {
  process_reads += usage;
  for (TrackedPlan* plan = tracked_plans; plan != nullptr; plan = plan->next) {
    for (NodeReads* reads = plan->first_timed; reads != nullptr; reads = reads->next_timed) {
      if (!INSTR_TIME_IS_ZERO(reads->node->instrument->starttime)) reads->own += usage;
    }
  }
}

void track_plan(QueryDesc* query) {
  MemoryContext memory = query->estate->es_query_cxt;
  const size_t count = highest_node_id(query->planstate) + 1;
  auto& plan = *static_cast<TrackedPlan*>(MemoryContextAllocZero(memory, sizeof(TrackedPlan)));
  plan.nodes = {static_cast<NodeReads*>(MemoryContextAllocZero(memory, count * sizeof(NodeReads))),
                count};
  plan.executor = query->estate;
  plan.root = query->planstate;
  plan.awaits_workers = query->plannedstmt->parallelModeNeeded;
  plan.on_free = {.func = forget_plan, .arg = &plan};
  plan.next = std::exchange(tracked_plans, &plan);
  MemoryContextRegisterResetCallback(memory, &plan.on_free);
  track_node(plan, plan.root);

  if (plan.awaits_workers || IsParallelWorker()) {
    plan.text_hash = hash_bytes(std::as_bytes(std::span(std::string_view(query->sourceText))));
  }
  // An earlier run may have left counts that nobody asked for.
  for (size_t id = 0; plan.awaits_workers && id < count; ++id) {
    runtime()->plan_nodes.take(node_key(plan, MyProcPid, id));
  }
}

void report_to_leader(EState* executor) {
  const TrackedPlan* plan = find_plan(executor);
  for (size_t id = 0; plan != nullptr && id < plan->nodes.size(); ++id) {
    const Usage& own = plan->nodes[id].own;
    if (own == Usage{}) continue;
    runtime()->plan_nodes.add(node_key(*plan, MyProc->lockGroupLeader->pid, id), own);
  }
}

std::optional<Usage> reads_of(PlanState* node) {
  TrackedPlan* plan = find_plan(node->state);
  const auto id = static_cast<size_t>(node->plan->plan_node_id);
  if (plan == nullptr || id >= plan->nodes.size()) return std::nullopt;
  collect_from_workers(*plan);
  Usage total = plan->nodes[id].own;
  return total += plan->nodes[id].workers;
}

}  // namespace cistern::cache
