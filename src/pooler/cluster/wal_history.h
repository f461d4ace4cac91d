#pragma once

#include <cstdint>
#include <vector>

#include "pooler/wire/time.h"

namespace cistern {

// When a host was first seen at each position in the WAL. It turns a replica's distance in bytes
// into a lag in seconds by one clock, and gives an idle cluster none.
class WalHistory {
 public:
  // Times must not go back. A position that does starts the history again.
  void add(std::uint64_t position, Time now);
  void clear() { samples_.clear(); }

  // Since when WAL beyond `position` is known to exist; kNever if none is. A long history is
  // thinned, which can make the answer earlier but never later.
  Time passed(std::uint64_t position) const;

 private:
  friend struct Handover;

  struct Sample {
    std::uint64_t position;
    Time time;
  };
  void thin_older_half();

  std::vector<Sample> samples_;
};

}  // namespace cistern
