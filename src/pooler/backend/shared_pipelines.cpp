#include "pooler/backend/shared_pipelines.h"

namespace cistern {
namespace {

constexpr std::size_t kFullBatch = 64;
// With this many of a group's batches out on a crowded server, the next goes on gathering until one
// is back or it is full. So batches grow with the load.
constexpr int kBatchesOut = 2;

}  // namespace

bool SharedPipelines::adapts(Route& route) const {
  return worker_.shard(route).settings.shared_pipelines == Tristate::Auto;
}

void SharedPipelines::observe(std::uint64_t history_key, Time since, const Server& server) {
  if (!history_) history_ = std::make_unique<ReadHistory>();
  ReadHistory::Entry& entry = history_->find_or_add(history_key);
  Congestion& congestion = worker_.shard(*server.route).congestion;
  const Time now = worker_.now();
  const Duration took = elapsed(server.last_request, now);
  const bool fast = took < congestion.patience() && server.received < SharedBatch::kLargeReply / 2;
  fast ? entry.note_fast() : entry.note_slow();
  congestion.note(elapsed(since, server.last_request), entry.note_round_trip(took, now));
}

std::optional<SharedBatch::Ticket> SharedPipelines::join(SharedReader& reader,
                                                         const RoutePtr& route,
                                                         const StandbyPass& pass,
                                                         const Sharable& read) {
  const std::uint64_t key = history_key(*route, read.read);
  const ReadHistory::Entry* entry = history_ ? history_->find(key) : nullptr;
  const bool adaptive = adapts(*route);
  if (entry == nullptr || !entry->is_fast()) return std::nullopt;
  // If a read that names nothing has been slow, that was the machine's doing.
  if (adaptive && read.kind != ReadKind::Constant && !entry->is_steady()) return std::nullopt;
  if (read.kind != ReadKind::Constant && route->context.lacks_catalog) return std::nullopt;
  const RoutePtr& source = pass.standby ? pass.standby : route;
  const Duration most_work =
      adaptive ? worker_.shard(*source).congestion.batch_work() : Congestion::kSlowRead;
  if (entry->cost() > most_work / 2) return std::nullopt;
  // While reads come one at a time, the first of a pass is not kept waiting for company.
  const bool is_first = std::exchange(asked_at_, worker_.now()) != worker_.now();
  if (adaptive && lonely_ && is_first && groups_.empty()) return std::nullopt;

  terms_.assign(read.client, read.kind);
  Group& group = groups_[{source->id, terms_.hash()}];
  if (group.gathering == nullptr) {
    group.gathering = gathered_.emplace_back(&take_spare());
    group.gathering->open(route, source, terms_, read);
    group.work = {};
    worker_.loop().hurry();
  }
  SharedBatch& batch = *group.gathering;
  if (batch.terms() != terms_) return std::nullopt;
  group.work += entry->cost();
  if (batch.size() + 1 == kFullBatch || group.work >= most_work) {
    group.gathering = nullptr;
    worker_.loop().hurry();
  }
  return batch.add({&reader, read.read.bytes.size(), key}, read, pass.position);
}

SharedBatch& SharedPipelines::take_spare() {
  if (spare_.empty()) {
    SharedBatch::Owner& owner = *this;
    return *batches_.emplace_back(std::make_unique<SharedBatch>(owner, lender_, *history_));
  }
  SharedBatch& batch = *spare_.back();
  spare_.pop_back();
  return batch;
}

void SharedPipelines::dispatch() {
  // Starting a batch may recall clients, whose next requests add to the list.
  for (std::size_t i = 0; i < gathered_.size();) {
    SharedBatch& batch = *gathered_[i];
    const auto found = groups_.try_emplace(batch.group()).first;
    Group& group = found->second;
    if (group.gathering == &batch) {
      const bool may_wait = !adapts(batch.route()) || batch.congestion().is_heavy();
      if (may_wait && group.in_flight >= kBatchesOut) {
        ++i;
        continue;
      }
      group.gathering = nullptr;
    }
    gathered_.erase(gathered_.begin() + static_cast<std::ptrdiff_t>(i));
    lonely_ = !batch.is_worth_sending() && adapts(batch.route());
    if (lonely_) {
      forget_if_unused(found);
      batch.dissolve();
    } else {
      ++group.in_flight;
      batch.start();
    }
  }
}

void SharedPipelines::forget_if_unused(Groups::iterator group) {
  if (group->second.in_flight == 0 && group->second.gathering == nullptr) groups_.erase(group);
}

void SharedPipelines::on_landed(SharedBatch::GroupKey key) {
  const auto group = groups_.find(key);
  --group->second.in_flight;
  forget_if_unused(group);
  if (!gathered_.empty()) worker_.loop().hurry();
}

void SharedPipelines::on_finished(SharedBatch& batch, std::size_t answered) {
  reads_ += answered;
  spare_.push_back(&batch);
}

}  // namespace cistern
