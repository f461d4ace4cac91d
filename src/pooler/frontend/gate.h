#pragma once

#include "pooler/admission/classes.h"
#include "pooler/frontend/membership.h"
#include "pooler/frontend/pending_request.h"
#include "pooler/frontend/transport.h"

namespace cistern {

// Stands between one worker's clients and the pools' queues. It gives each request its class and
// group, and answers those that are blocked or have waited too long, which leaves their clients
// connected.
class Gate {
 public:
  explicit Gate(Worker& worker) : worker_(worker) {}

  // The parts of a client that has no server, and whose next request is the first in `transport`.
  struct Asker {
    Transport& transport;
    ClientSession& session;
    const Membership& membership;
  };

  // Returns whether the request is blocked, and has been answered with an error.
  bool turns_away(const Asker& asker) {
    return worker_.queries().has_blocks() && refuse_if_blocked(asker);
  }
  // Whether no class has a limit that a shared pipeline would escape.
  bool may_share(const Asker& asker) const;
  // The group in which the request is to queue. Also sets when it is to be shed.
  GroupSpec admit(const Asker& asker, PendingRequest& request) const;
  // Reports the limits that a class which only warns would have applied.
  void on_served(const PendingRequest& request, const ServerRequest& place);
  // For when `shed_at` has come. Returns whether the request has been answered with an error, or
  // else puts that moment off.
  bool sheds(const Asker& asker, PendingRequest& request, const ServerRequest& place);

 private:
  const ClassConfig* class_of(const Asker& asker, std::string_view application) const;
  bool refuse_if_blocked(const Asker& asker);
  void fail(const Asker& asker, const Message& request, const Refusal& error) const;
  void count_error(const Asker& asker, std::string_view code, Duration wait);
  void warn(const ServerRequest& place, std::string_view what);

  Worker& worker_;
  std::map<std::string, Time, std::less<>> warned_at_;  // by class
};

}  // namespace cistern
