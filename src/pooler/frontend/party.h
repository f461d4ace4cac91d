#pragma once

#include "pooler/frontend/gate.h"

namespace cistern {

class ReadRouter;
class SharedPipelines;
class SharedReader;
class SqlEvents;
class Subscription;
class Successor;

// What serves one worker's requests.
struct RequestServices {
  Worker& worker;
  Lender& lender;
  SharedPipelines& pipelines;
  SqlEvents& events;
  Gate& gate;
  ReadRouter& reads;
  Successor* successor = nullptr;  // in a live upgrade: who takes the clients
};

// What a client carries from one state to the next, besides its session.
struct ClientStatus {
  Time connected_at;
  Time active_at;              // the last request or reply
  bool access_checked = true;  // see Welcome
  bool by_password = false;    // likewise
  bool cancel_next = false;    // a cancel came before its request could be sent
  bool user_changed = false;   // its database's entry names another than its route's
  bool gathering = false;      // the rest of a batch, which may then go to a standby
};

// A client that has logged in, as a ServerSearch or an Exchange sees it.
struct Party {
  const RequestServices& services;
  Transport& transport;
  ClientSession& session;
  const Membership& membership;
  ClientStatus& status;
  Subscription* subscription;  // null unless it has listened
  // Who hears of servers, shared pipelines and standbys.
  Borrower& borrower;
  SharedReader& shared_reader;
  StandbyReader& standby_reader;

  Time now() const { return services.worker.now(); }
  const RoutePtr& route() const { return membership.route(); }
  Route::Shard& shard() const { return services.worker.shard(*route()); }
  Gate::Asker asker() const { return {transport, session, membership}; }
  bool is_moving() const { return services.worker.mode().handover == HandoverPhase::Moving; }

  // Returns whether the rest of its first batch is worth waiting for.
  bool gathers_batch() const;
  void cancel_buffered_request() const;
};

}  // namespace cistern
