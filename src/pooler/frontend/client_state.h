#pragma once

#include <variant>

#include "pooler/backend/shared_batch.h"
#include "pooler/frontend/login.h"
#include "pooler/frontend/migration.h"
#include "pooler/routing/standby_transaction.h"
#include "pooler/session/attempt.h"
#include "pooler/session/request_facts.h"

namespace cistern {

// The next moment at which something must be done about a client.
struct Deadline {
  Time when = kNever;
  const char* error = nullptr;  // null for one that does not end the connection

  void consider(Time start, Duration timeout, const char* its_error) {
    if (start == kNever) return;
    if (const Time end = expiry(start, timeout); end < when) *this = {end, its_error};
  }
};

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
  Time since;
  Time lost_at = kNever;  // when it first lost a server
  Duration max_wait{};    // its class's
  Time shed_at = kNever;
  std::uint64_t trial = 0;  // the history key of a short read, for if it has a server of its own
  bool unsent = false;      // `facts` describe the first of the client's buffered messages
  bool told_of_wait = false;
  bool only_warns = false;  // its class does
};

// What a client can be doing. Each state owns what it needs, and gives that up as it ends: a place
// in a queue or a batch, or a server. And each says when it must not go on any longer.
namespace client_state {

// What deadlines are worked out from.
struct Clocks {
  const Settings& settings;
  const PoolSettings& limits;
  Time connected_at;
  Time active_at;  // the last request or reply
};

struct LoggingIn {
  std::unique_ptr<Login> login;
  Deadline deadline(const Clocks& clocks) const;
};

struct Idle {
  Deadline deadline(const Clocks& clocks) const;
};

// For a standby that is fresh enough, which the gate does not wait for long.
struct AtGate {
  PendingRequest::Ptr request;
  Deadline deadline(const Clocks& /*clocks*/) const { return {}; }
};

// For a server. Its deadline with no error is when it is told so, is shed, or gives up on a
// standby.
struct Waiting {
  Waiting(Route& route, Borrower& client, PendingRequest::Ptr its_request)
      : request(std::move(its_request)), place(route, client, request->since) {}
  PendingRequest::Ptr request;
  ServerRequest place;
  Deadline deadline(const Clocks& clocks) const;
};

// Its first server is showing whether PostgreSQL would still let it log in.
struct CheckingAccess {
  explicit CheckingAccess(PendingRequest::Ptr its_request) : request(std::move(its_request)) {}
  PendingRequest::Ptr request;
  Lifetime lifetime;
  Deadline deadline(const Clocks& clocks) const;
};

// Its deadline with no error ends a hold for its sequences' values.
struct Linked {
  Lease lease;
  PendingRequest::Ptr request;  // null if the link did not begin with one
  bool batch_sent = false;      // in a live upgrade: the last message sent ended its batch
  std::vector<CancelReceipt> early_cancels;  // see Link::cancel_must_wait
  bool lost = false;                         // its server is, and it is being found out why
  Deadline deadline(const Clocks& clocks) const;
};

// Its request is in a shared pipeline.
struct Sharing {
  SharedBatch::Ticket ticket;
  PendingRequest::Ptr request;
  Deadline deadline(const Clocks& clocks) const;
};

// Its transaction is over, but the listener has yet to confirm its channels.
struct Subscribing {
  Lease lease;  // empty once it has been released
  Time since;
  Deadline deadline(const Clocks& clocks) const;
};

// The console ends its commands itself.
struct AtConsole {
  Deadline deadline(const Clocks& /*clocks*/) const { return {}; }
};

// For a new process, once the kernel has let go of its sockets.
struct Leaving {
  std::unique_ptr<std::variant<SavedClient, Newcomer>> baggage;
  Deadline deadline(const Clocks& /*clocks*/) const { return {}; }
};

// It is still with the old process, whose timeouts apply. What is asked of it is passed on, and is
// done here if it arrives first.
struct Arriving {
  Predecessor* predecessor;
  std::vector<CancelReceipt> cancels;
  std::unique_ptr<Refusal> refusal;
  Deadline deadline(const Clocks& /*clocks*/) const { return {}; }
};

// It has a while to read its last bytes.
struct Closed {
  Time since;
  Deadline deadline(const Clocks& clocks) const;
};

using State = std::variant<Idle, LoggingIn, AtGate, Waiting, CheckingAccess, Linked, Sharing,
                           Subscribing, AtConsole, Leaving, Arriving, Closed>;

}  // namespace client_state

}  // namespace cistern
