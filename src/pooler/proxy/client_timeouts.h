#pragma once

#include "pooler/config/config.h"
#include "pooler/session/link.h"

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

// `notify_after` is when to tell the client that it is queued, or zero.
Deadline deadline_while_waiting(const PoolSettings& limits, Time since, Duration notify_after);
// `active_at` is the time of the last request or reply.
Deadline deadline_while_linked(const PoolSettings& limits, Link& link, Time active_at);

}  // namespace cistern
