#pragma once

#include "pooler/config/config.h"
#include "pooler/wire/time.h"

namespace cistern {

// The next moment at which something must be done about a client.
struct Deadline {
  Time when = kNever;
  const char* error = nullptr;  // null for one that does not end the connection

  static Deadline while_queued(const PoolSettings& limits, Time since) {
    Deadline next;
    next.consider(since, limits.query_timeout, "query_timeout");
    next.consider(since, limits.query_wait_timeout, "query_wait_timeout");
    return next;
  }
  static Deadline while_running(const PoolSettings& limits, Time since) {
    Deadline next;
    next.consider(since, limits.transaction_timeout, "transaction timeout");
    next.consider(since, limits.query_timeout, "query timeout");
    return next;
  }

  void consider(Time start, Duration timeout, const char* its_error) {
    if (start == kNever) return;
    if (const Time end = expiry(start, timeout); end < when) *this = {end, its_error};
  }
};

// What deadlines are worked out from.
struct Clocks {
  const Settings& settings;
  const PoolSettings& limits;
  Time connected_at;
  Time active_at;  // the last request or reply
};

}  // namespace cistern
