#pragma once

#include <array>
#include <cstdint>

#include "pooler/session/session.h"
#include "pooler/wire/time.h"

namespace cistern {

// The reasons why a client must keep its server between transactions.
class Pins {
 public:
  struct Cause {
    Time since;
    std::uint64_t fingerprint = 0;
    std::string function;  // or relation, where the statement did not do it itself
  };

  bool any() const { return held_ != 0; }
  bool has(Pin pin) const { return (held_ & bit(pin)) != 0; }
  // Whether the server holds something that must be removed before another client gets it.
  bool need_cleaning() const {
    return (held_ & ~bit(Pin::Sequence) & ~bit(Pin::LongStatement)) != 0;
  }
  const Cause& cause(Pin pin) const { return causes_[static_cast<std::size_t>(pin)]; }

  void add(Pin pin, Cause cause, Stats& stats) {
    if (has(pin)) return;
    set(pin, std::move(cause));
    ++stats.pins[static_cast<std::size_t>(pin)];
  }
  void set(Pin pin, Cause cause) {
    held_ |= bit(pin);
    causes_[static_cast<std::size_t>(pin)] = std::move(cause);
  }
  void remove(Pin pin) { held_ &= ~bit(pin); }
  bool has_only(Pin pin) const { return held_ == bit(pin); }
  void keep_only(Pin one, Pin other) { held_ &= bit(one) | bit(other); }
  void clear() { held_ = 0; }

 private:
  static unsigned bit(Pin pin) { return 1U << static_cast<unsigned>(pin); }

  unsigned held_ = 0;
  std::array<Cause, kPinNames.size()> causes_{};
};

}  // namespace cistern
