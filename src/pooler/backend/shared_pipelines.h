#pragma once

#include <absl/container/flat_hash_map.h>

#include "pooler/backend/shared_batch.h"

namespace cistern {

// One worker's batches, and what it has learnt of which statements are fast.
class SharedPipelines final : SharedBatch::Owner {
 public:
  explicit SharedPipelines(Lender& lender) : lender_(lender) {}

  static std::uint64_t history_key(const Route& route, const ShortRead& read) {
    return read.fingerprint ^ (route.id * 0x9e3779b97f4a7c15);
  }

  // Notes how a short read fared on a server of its own.
  void observe(std::uint64_t history_key, Duration took, std::size_t reply_bytes);

  // A place in the batch that will carry the request; nothing if it must have a server of its own.
  // With an empty `pass` it runs on the writer.
  std::optional<SharedBatch::Ticket> join(SharedReader& reader, const RoutePtr& route,
                                          const StandbyPass& pass, const ClientSession& session,
                                          const ShortRead& read);

  // Starts the batches that this pass of the loop has gathered.
  void dispatch();

  // The reads that batches have answered.
  std::uint64_t reads() const { return reads_; }

 private:
  struct Group {
    SharedBatch* gathering = nullptr;
    int in_flight = 0;
  };

  void on_landed(SharedBatch::GroupKey key) override;
  void on_finished(SharedBatch& batch, std::size_t answered) override;

  Lender& lender_;
  std::unique_ptr<ReadHistory> history_;  // null until first used
  absl::flat_hash_map<SharedBatch::GroupKey, Group> groups_;
  std::vector<SharedBatch*> gathered_;
  std::vector<std::unique_ptr<SharedBatch>> batches_;
  std::vector<SharedBatch*> spare_;
  std::uint64_t reads_ = 0;
};

}  // namespace cistern
