#pragma once

#include "pooler/session/conversation.h"

namespace cistern {

// A temporary table that is emptied at each commit holds nothing between transactions, so it can
// follow its client as its CREATE statement. This decides whether all of a session's temporary
// objects are such tables, as they were created.
class TempTables {
 public:
  explicit TempTables(Conversation& talk) : talk_(talk) {}

  void begin_link();
  void note(const SqlEffects& request);
  // Takes the objects that a probe found. Returns whether they can travel, as none can once any has
  // `pinned` the client.
  bool settle(const std::vector<std::string>& found, bool pinned);
  void forget();

 private:
  Conversation& talk_;
  std::vector<std::string> created_;  // since the last probe
  bool reshaped_ = false;
};

}  // namespace cistern
