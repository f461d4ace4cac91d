#pragma once

#include "pooler/session/conversation.h"
#include "pooler/session/pins.h"

namespace cistern {

// Keeps the pins of one link, and knows which statement to blame for each.
class PinKeeper {
 public:
  explicit PinKeeper(Conversation& talk) : talk_(talk) {}

  void begin_link();
  void resume(const Pins& pins) { pins_ = pins; }
  const Pins& pins() const { return pins_; }

  // Notes a request that runs, and pins for what no probe can find. Without `sql`, it is more news
  // of the last one.
  void note(const SqlEffects& request, std::string_view sql);
  void set(Pin reason, bool held);
  void on_discard_all() { pins_.keep_only(Pin::Load, Pin::Link); }
  // What a probe must ask for to see a pin end.
  effect::Flags flags_to_recheck() const;

  // Begins or renews the pin for sequences' values.
  void hold_sequences();
  // Whether that has gone on for so long that the client should queue again.
  bool has_had_turn() const;

 private:
  struct Suspect {
    std::uint64_t fingerprint = 0;
    std::string function;
    bool is_guess = true;  // any dynamic SQL might have done it
  };

  Conversation& talk_;
  Pins pins_;
  Suspect last_;                    // statement that left any state
  std::array<Suspect, 4> by_kind_;  // of the pins that a probe finds
  Time held_since_;                 // for sequences, without a break
  bool has_suspects_ = false;
};

}  // namespace cistern
