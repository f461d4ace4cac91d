#pragma once

#include <variant>

#include "pooler/frontend/arrival.h"
#include "pooler/frontend/exchange.h"
#include "pooler/frontend/leaving.h"
#include "pooler/frontend/login.h"
#include "pooler/frontend/server_search.h"

namespace cistern {

// What a client can be doing. Each state owns what it needs, and gives that up as it ends: a place
// in a queue or a batch, or a server. And each says when it must not go on any longer.
namespace client_state {

struct LoggingIn {
  std::unique_ptr<Login> login;
  Deadline deadline(const Clocks& clocks) const;
};

struct Idle {
  Deadline deadline(const Clocks& clocks) const;
};

// Its transaction is over, but the listener has yet to confirm its channels.
struct Subscribing {
  std::unique_ptr<Exchange> exchange;  // until its server has been released
  Time since;
  Deadline deadline(const Clocks& clocks) const;
};

// The console ends its commands itself.
struct AtConsole {
  Deadline deadline(const Clocks& /*clocks*/) const { return {}; }
};

// It is still with the old process, whose timeouts apply.
struct Arriving {
  std::unique_ptr<Arrival> arrival;
  Deadline deadline(const Clocks& /*clocks*/) const { return {}; }
};

// It has a while to read its last bytes.
struct Closed {
  Time since;
  Deadline deadline(const Clocks& clocks) const;
};

using State = std::variant<Idle, LoggingIn, ServerSearch, Exchange, Subscribing, AtConsole, Leaving,
                           Arriving, Closed>;

}  // namespace client_state

}  // namespace cistern
