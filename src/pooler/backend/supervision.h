#pragma once

#include "pooler/base/task.h"
#include "pooler/routing/route.h"
#include "pooler/session/startup.h"

namespace cistern {

class Server;

// A replication client's request for a server of its own.
struct ReplicationRequest {
  Replication kind;
  Parameters parameters;
  std::weak_ptr<void> client;  // the request lapses with it
  // Takes the server, or else null and the reason.
  std::move_only_function<void(Server*, Refusal)> deliver;
};

// What workers ask of the control thread, which alone opens and closes servers. Any thread may call
// these, and none waits.
class Supervision {
 public:
  // Takes a server that no worker or pool holds. It is closed for its `close_reason`, or for lack
  // of one because its pool is paused.
  virtual void take_back(Server& server) = 0;
  virtual void want_server(RoutePtr route) = 0;
  virtual void want_replication_server(RoutePtr route, ReplicationRequest request) = 0;
  // There are new credentials, or other grounds to think that a login would now work.
  virtual void retry_logins(RoutePtr route) = 0;
  // Asks that one of the route's servers may listen for notifications. Unless `answer` is given a
  // refusal, `end_listening` must follow.
  virtual void begin_listening(RoutePtr route, Callback<std::optional<Refusal>> answer) = 0;
  // For a listener that has long waited for its server. `refuse` is called if none can come.
  virtual void review_listening(RoutePtr route, Callback<Refusal> refuse) = 0;
  virtual void end_listening(RoutePtr route) = 0;
  // A client of `issuer` has sent a command that waits for all connections to `dbname` to end.
  virtual void vacate(RoutePtr issuer, std::string dbname) = 0;

 protected:
  ~Supervision() = default;
};

}  // namespace cistern
