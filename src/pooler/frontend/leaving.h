#pragma once

#include <variant>

#include "pooler/frontend/exchange.h"
#include "pooler/frontend/migration.h"
#include "pooler/frontend/server_search.h"

namespace cistern {

// A client that is bound for a new process. Its sockets are frozen as this is made, and it goes
// once the kernel has let go of them.
class Leaving {
 public:
  // One that has yet to begin its login.
  Leaving(Transport& transport, Time connected_at, bool awaits_proxy_header);

  // What one that has logged in is doing.
  struct Activity {
    Exchange* exchange = nullptr;
    const ServerSearch* search = nullptr;
    bool subscribing = false;

    bool is_at_rest() const;
  };
  // It must be at rest.
  Leaving(const Party& party, const Activity& activity);

  bool has_logged_in() const { return std::holds_alternative<SavedClient>(*saved_); }
  void hand_over(Transport& transport, ClientSession& session, Successor& successor);
  Deadline deadline(const Clocks& /*clocks*/) const { return {}; }

 private:
  using Saved = std::variant<SavedClient, Newcomer>;

  std::unique_ptr<Saved> saved_;
};

}  // namespace cistern
