#pragma once

#include "pooler/frontend/membership.h"
#include "pooler/frontend/transport.h"
#include "pooler/notify/subscription.h"
#include "pooler/session/cancel_key.h"

namespace cistern {

// A client in a live upgrade. The new process is first told who it is, so that it counts there and
// can be reached. The client itself follows at its next point of rest.

// What never changes about a client that has logged in.
struct ClientIdentity {
  std::uint64_t id = 0;
  RoutePtr route;
  std::string user;  // as it logged in, which its route's may not be
  Replication replication = Replication::None;
  ConsoleRole console = ConsoleRole::None;
  Address peer;
  std::optional<RelayedTls> tls;
  Time connected_at;
  CancelKey key;
  std::shared_ptr<const Parameters> reported_at_login;
};

// A conversation that is at rest, for Link::resume.
struct SavedLink {
  Server* server = nullptr;
  Link::Rest rest;
};

// The rest of such a client.
struct SavedClient {
  LooseSocket socket;
  std::string unread;
  ClientSession session;
  Time active_at;
  std::optional<Time> waiting_since;  // for a server
  bool told_of_wait = false;
  bool cancel_next = false;
  bool access_checked = true;
  bool subscribing = false;  // its ReadyForQuery waits for its channels to be settled
  std::optional<SavedLink> link;
  std::optional<SavedSubscription> subscription;
};

// A connection that has yet to begin its login.
struct Newcomer {
  LooseSocket socket;
  std::string unread;
  Address peer;
  Time connected_at;
  bool awaits_proxy_header = false;
};

// The new process, as the old one's workers see it. Thread-safe.
class Successor {
 public:
  virtual void take(SavedClient client) = 0;
  virtual void take(Newcomer newcomer) = 0;
  virtual void on_closed(std::uint64_t client) = 0;
  virtual void forward(Event event, RoutePtr route) = 0;

 protected:
  ~Successor() = default;
};

// The old process, as the new one's workers see it. Thread-safe.
class Predecessor {
 public:
  virtual void cancel(std::uint64_t client) = 0;
  virtual void disconnect(std::uint64_t client, Refusal refusal) = 0;

 protected:
  ~Predecessor() = default;
};

}  // namespace cistern
