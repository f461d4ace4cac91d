#pragma once

#include "pooler/session/conversation.h"

namespace cistern {

// Follows a transaction's LOAD commands. No probe can list a session's libraries, so this goes by
// the names in the SQL and by the command tags.
class LibraryLoads {
 public:
  explicit LibraryLoads(Conversation& talk) : talk_(talk) {}

  void begin_link();
  void note(const SqlEffects& request);
  void on_load() { loaded_ = true; }
  void on_error() { failed_ = true; }
  bool pending() const { return loaded_ || !named_.empty(); }
  // Adds them to both sessions. Returns false if it cannot tell which were loaded.
  bool end_transaction();

 private:
  Conversation& talk_;
  std::vector<std::string> named_;
  bool loaded_ = false;
  bool failed_ = false;  // some request of this transaction has
};

}  // namespace cistern
