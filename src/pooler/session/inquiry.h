#pragma once

#include "pooler/session/probe.h"
#include "pooler/session/state_changes.h"

namespace cistern {

// Turns what requests may have done into what they did. It sends a Probe for the changes that were
// noted, and takes the findings into the client's session and its pins.
class Inquiry {
 public:
  Inquiry(Conversation& talk, NamedStatements& named, UnnamedStatement& unnamed,
          EffectResolver& resolver, StateChanges& changes)
      : talk_(talk),
        named_(named),
        resolver_(resolver),
        changes_(changes),
        probe_(talk, named, unnamed) {}

  void begin_link() { failed_ = has_new_values_ = false; }
  // A probe that failed is sent again only after the client's next request.
  void note_request() { failed_ = false; }
  void end_transaction();

  bool wants_probe() const {
    return (changes_.has(effect::kProbed) || resolver_.in_doubt() ||
            changes_.sequences.wants_capture()) &&
           !failed_;
  }
  bool is_unsettled() const { return failed_ || wants_probe() || has_new_values_; }
  bool running() const { return probe_.running() || resolver_.looking_up(); }

  // These need an empty queue. Inside a transaction, only statements are probed.
  void send_probe();
  void send_capture(const SqlEffects& next);
  Probe& probe() { return probe_; }
  void on_answered();

 private:
  void adopt(ProbeResult& found, effect::Flags asked);

  Conversation& talk_;
  NamedStatements& named_;
  EffectResolver& resolver_;
  StateChanges& changes_;
  Probe probe_;
  Time last_probe_;
  bool failed_ = false;
  bool has_new_values_ = false;  // of sequences, from this transaction
};

}  // namespace cistern
