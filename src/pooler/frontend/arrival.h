#pragma once

#include "pooler/backend/server.h"
#include "pooler/frontend/migration.h"
#include "pooler/frontend/party.h"

namespace cistern {

// Stands in for a client that is still with the old process. What is asked of the client is passed
// on, and is kept in case it arrives before that has been done.
class Arrival {
 public:
  Arrival(Worker& worker, Predecessor& predecessor, std::uint64_t client);

  void cancel(CancelReceipt receipt);
  void on_cancels_done() { undone_.cancels.clear(); }
  void disconnect(const Refusal& refusal);

  struct Undone {
    std::vector<CancelReceipt> cancels;
    std::optional<Refusal> refusal;
  };
  // The client has arrived, or never will.
  Undone end();

  // Gives the client its socket, session and status.
  static void unpack(SavedClient& saved, const Party& party);
  // Of the server that came with it.
  static Lease lease_of(Server& server, const Party& party);

 private:
  Worker& worker_;
  Predecessor& predecessor_;
  const std::uint64_t client_;
  Undone undone_;
};

}  // namespace cistern
