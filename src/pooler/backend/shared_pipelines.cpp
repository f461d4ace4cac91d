#include "pooler/backend/shared_pipelines.h"

namespace cistern {
namespace {

// With this many of a group's batches out, the next goes on gathering until one is back or it is
// full. So at low load nothing waits, and at high load batches grow by themselves.
constexpr int kBatchesOut = 2;

}  // namespace

void SharedPipelines::observe(std::uint64_t history_key, Duration took, std::size_t reply_bytes) {
  if (!history_) history_ = std::make_unique<ReadHistory>();
  history_->note(history_key,
                 took < SharedBatch::kSlowRead && reply_bytes < SharedBatch::kLargeReply / 2);
}

std::optional<SharedBatch::Ticket> SharedPipelines::join(SharedReader& reader,
                                                         const RoutePtr& route,
                                                         const StandbyPass& pass,
                                                         const ClientSession& session,
                                                         const ShortRead& read) {
  const std::uint64_t key = history_key(*route, read);
  if (!history_ || !history_->is_fast(key)) return std::nullopt;

  Loop& loop = lender_.worker().loop();
  const RoutePtr& source = pass.standby ? pass.standby : route;
  const SharedBatch::GroupKey group_key(source->id,
                                        session.settings.hash() ^ session.reported->hash());
  Group& group = groups_[group_key];
  if (group.gathering == nullptr) {
    if (spare_.empty()) {
      SharedBatch::Owner& owner = *this;
      spare_.push_back(
          batches_.emplace_back(std::make_unique<SharedBatch>(owner, lender_, *history_)).get());
    }
    group.gathering = gathered_.emplace_back(spare_.back());
    spare_.pop_back();
    group.gathering->open(group_key, route, source, session);
    loop.hurry();
  }
  SharedBatch& batch = *group.gathering;
  if (!batch.suits(session)) return std::nullopt;
  SharedBatch::Ticket ticket = batch.add(reader, read, key, pass.position);
  if (batch.is_full()) {
    group.gathering = nullptr;
    loop.hurry();
  }
  return ticket;
}

void SharedPipelines::dispatch() {
  // Starting a batch may recall clients, whose next requests add to the list.
  for (std::size_t i = 0; i < gathered_.size();) {
    SharedBatch& batch = *gathered_[i];
    Group& group = groups_[batch.group()];
    if (group.gathering == &batch) {
      if (group.in_flight >= kBatchesOut) {
        ++i;
        continue;
      }
      group.gathering = nullptr;
    }
    ++group.in_flight;
    gathered_.erase(gathered_.begin() + i);
    batch.start();
  }
}

void SharedPipelines::on_landed(SharedBatch::GroupKey key) {
  const auto group = groups_.find(key);
  if (--group->second.in_flight == 0 && group->second.gathering == nullptr) groups_.erase(group);
  if (!gathered_.empty()) lender_.worker().loop().hurry();
}

void SharedPipelines::on_finished(SharedBatch& batch, std::size_t answered) {
  reads_ += answered;
  spare_.push_back(&batch);
}

}  // namespace cistern
