#pragma once

#include "pooler/frontend/pending_request.h"

namespace cistern {

// Sends one worker's requests to standbys where they may go, and counts where they went.
class ReadRouter {
 public:
  explicit ReadRouter(Lender& lender) : worker_(lender.worker()), gates_(lender) {}

  // For a request that has been analysed, of a pool that routes reads. Returns whether it has gone
  // to the pool's gate, or else is for the writer.
  bool send_to_gate(StandbyReader& reader, const ClientSession& client, const RoutePtr& route,
                    PendingRequest& request);
  // Again, as the standby's server was not known to be fresh. That need never change, if the
  // questions keep meeting another host at its address.
  static constexpr int kMostMisses = 3;
  void return_to_gate(StandbyReader& reader, const RoutePtr& route, PendingRequest& request);

  // The same for the next batch in `bytes` of a transaction on a standby. Unless the transaction
  // must leave, the batch is at the gate, or `request.visit` says that it may be sent, or it has
  // yet to arrive.
  std::expected<void, WriterReason> continue_transaction(StandbyReader& reader,
                                                         const ClientSession& client,
                                                         const RoutePtr& route,
                                                         std::string_view bytes,
                                                         PendingRequest& request);

  void count_on_writer(Route& route, WriterReason reason) {
    worker_.shard(route).reads.count_on_writer(reason);
  }
  void count_on_standby(Route& route, const StandbyVisit& visit) {
    if (visit.batch.reads) worker_.shard(route).reads.count_on_standby(visit.pass.standby->standby);
  }

 private:
  std::expected<void, WriterReason> judge(const ClientSession& client, Route& route,
                                          PendingRequest& request, const SqlEffects* first_scan);

  Worker& worker_;
  ReadGates gates_;
};

// Gives up a standby's server whose client goes on elsewhere.
void leave_standby_server(Lease lease);

}  // namespace cistern
