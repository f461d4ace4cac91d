#pragma once

#include <variant>

#include "pooler/backend/read_gate.h"
#include "pooler/backend/shared_batch.h"
#include "pooler/base/lifetime.h"
#include "pooler/routing/standby_transaction.h"
#include "pooler/session/attempt.h"
#include "pooler/session/request_facts.h"

namespace cistern {

// A request's way to a standby, and its stay there.
struct StandbyVisit {
  BatchFacts batch;  // the present one
  ReadConsistency consistency{};
  Time deadline = kNever;  // for a standby to be found, and then one of its servers
  std::optional<ReadGate::Ticket> ticket;
  StandbyPass pass;  // empty on the writer
  StandbyTransaction transaction;
  bool running = false;  // the batch may be sent, and has yet to end
  int misses = 0;        // servers that it has had which were not known to be fresh

  bool is_between_batches() const { return pass.standby && !running; }
  void end() {
    ticket.reset();
    pass = {};
    transaction.clear();
    running = false;
  }
};

// For a standby that is fresh enough, which the gate does not wait for long.
struct AtGate {};
// Where a ServerSearch waits. With a Lifetime, the client's first server is showing whether
// PostgreSQL would still let it log in.
using SearchStage = std::variant<AtGate, SharedBatch::Ticket, ServerRequest, Lifetime>;

// A request, from when it is analysed until its server is released.
struct PendingRequest {
  // Takes one of this thread's spares, so that the path of a query allocates nothing.
  struct Recycle {
    void operator()(PendingRequest* request) const;
  };
  using Ptr = std::unique_ptr<PendingRequest, Recycle>;
  static Ptr make(Time now);

  Attempt attempt;
  RequestFacts facts;
  StandbyVisit visit;
  SearchStage stage;  // here, so that a client without a request needs no room for it
  Time since;
  Time sent_at = kNever;       // to its present server
  Time cancelled_at = kNever;  // if that was so soon afterwards that it may have had no effect
  Time lost_at = kNever;       // when it first lost a server
  Duration max_wait{};         // its class's
  Time shed_at = kNever;
  std::uint64_t trial = 0;  // the history key of a short read, for if it has a server of its own
  bool unsent = false;      // `facts` describe the first of the client's buffered messages
  bool told_of_wait = false;
  bool only_warns = false;  // its class does
};

}  // namespace cistern
