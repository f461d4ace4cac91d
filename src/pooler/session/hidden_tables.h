#pragma once

#include "pooler/session/conversation.h"
#include "pooler/session/pins.h"

namespace cistern {

// Says when a server's plans must be discarded for the sake of a temporary table.
//
// Such a table hides its namesake, but not from a plan that was made before it. Only a session's
// first one makes PostgreSQL plan again, and this server may have had its first from another
// client. A prepared statement has a plan too.
class HiddenTables {
 public:
  HiddenTables(Conversation& talk, const Pins& pins) : talk_(talk), pins_(pins) {}

  void begin_link() { may_hide_table_ = replanned_ = is_fresh_ = false; }
  bool must_replan_for(const SqlEffects& request) const;
  // A request needs that, so until it has been done, so does any later one that runs code.
  void note_need() { may_hide_table_ = true; }
  void note_replanned() { replanned_ = is_fresh_ = true; }
  // A request is about to run, and may make plans.
  void note_running() { is_fresh_ = false; }
  // The server may have skipped it.
  void on_error() { replanned_ = false; }

 private:
  Conversation& talk_;
  const Pins& pins_;
  bool may_hide_table_ = false;
  bool replanned_ = false;
  bool is_fresh_ = false;  // nothing has run since
};

}  // namespace cistern
