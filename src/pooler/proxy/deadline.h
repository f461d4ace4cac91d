#pragma once

#include "pooler/wire/time.h"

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

}  // namespace cistern
