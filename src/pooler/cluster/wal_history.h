#pragma once

#include <cstdint>
#include <vector>

#include "pooler/wire/time.h"

namespace cistern {

// WAL is flushed either to the end of a record, or to the end of a page, which may be inside one.
constexpr bool ends_wal_page(std::uint64_t position) { return position % 8192 == 0; }

// When a host was first seen at each position in the WAL. It turns a replica's distance in bytes
// into a lag in seconds by one clock, and gives an idle cluster none.
class WalHistory {
 public:
  struct Sample {
    std::uint64_t position;
    Time time;
  };
  const std::vector<Sample>& samples() const { return samples_; }

  // Times must not go back. A position that does starts the history again.
  void add(std::uint64_t position, Time now);
  void clear() { samples_.clear(); }

  // Since when WAL beyond `position` is known to exist; kNever if none is. A long history is
  // thinned, which can make the answer earlier but never later.
  Time passed(std::uint64_t position) const;

  // Whether the host was seen at just this position.
  bool has(std::uint64_t position) const;
  // Whether `position` lies beyond the first at which it was seen.
  bool starts_before(std::uint64_t position) const {
    return !samples_.empty() && samples_.front().position < position;
  }

 private:
  void thin_older_half();

  std::vector<Sample> samples_;
};

}  // namespace cistern
