#pragma once

#include <absl/container/flat_hash_map.h>

#include "pooler/backend/shared_batch.h"

namespace cistern {

// Decides which of one worker's short reads are worth sharing, and gathers them into batches.
class SharedPipelines final : SharedBatch::Owner {
 public:
  explicit SharedPipelines(Lender& lender) : lender_(lender), worker_(lender.worker()) {}

  static std::uint64_t history_key(const Route& route, const ShortRead& read) {
    return read.fingerprint ^ (route.id * 0x9e3779b97f4a7c15);
  }

  // Notes how a short read, which arrived at `since`, has fared on a server of its own.
  void observe(std::uint64_t history_key, Time since, const Server& server);

  // A place in the batch that will carry the request; nothing if it is better off alone. With an
  // empty `pass` it runs on the writer.
  std::optional<SharedBatch::Ticket> join(SharedReader& reader, const RoutePtr& route,
                                          const StandbyPass& pass, const Sharable& read);

  // Starts the batches that this pass of the loop has gathered.
  void dispatch();

  // The reads that batches have answered.
  std::uint64_t reads() const { return reads_; }

 private:
  struct Group {
    SharedBatch* gathering = nullptr;
    Duration work{};  // that it is expected to take
    int in_flight = 0;
  };
  using Groups = absl::flat_hash_map<SharedBatch::GroupKey, Group>;

  bool adapts(Route& route) const;
  SharedBatch& take_spare();
  void forget_if_unused(Groups::iterator group);
  void on_landed(SharedBatch::GroupKey key) override;
  void on_finished(SharedBatch& batch, std::size_t answered) override;

  Lender& lender_;
  Worker& worker_;
  std::unique_ptr<ReadHistory> history_;  // null until first used
  SharingTerms terms_;                    // of the read in hand
  Groups groups_;
  std::vector<SharedBatch*> gathered_;
  std::vector<std::unique_ptr<SharedBatch>> batches_;
  std::vector<SharedBatch*> spare_;
  Time asked_at_;        // by the last read that was worth sharing
  bool lonely_ = false;  // the last batch was too small to send
  std::uint64_t reads_ = 0;
};

}  // namespace cistern
