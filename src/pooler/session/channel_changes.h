#pragma once

#include "pooler/session/prelude.h"

namespace cistern {

// Follows what a transaction does to its client's channels. Between transactions the pool's
// listener has those, and a server is given them only for a request that could tell.
class ChannelChanges {
 public:
  explicit ChannelChanges(Conversation& talk) : talk_(talk) {}

  void begin_link() { on_server_ = false; }
  bool needs_restoring(const SqlEffects& request, bool simple) const;
  void restore(Prelude& prelude);
  // The server now has none, which is all that the client has.
  void on_discard_all() { on_server_ = true; }

  // Whether the listener has the notification's channel. It takes over a new one only after the
  // probe.
  bool listener_has(std::string_view notification) const;
  // Takes the channels that a probe has found.
  void adopt(std::vector<std::string> found);

 private:
  Conversation& talk_;
  bool on_server_ = false;
};

}  // namespace cistern
