// How far a standby has got in following its writer's cache.
#pragma once

#include <array>
#include <cstdint>

namespace cistern::cache {

struct FollowStatus {
  enum class State { Off, Waiting, Following, Resting, Failed };

  struct Pass {
    uint64_t listed = 0;
    uint64_t found = 0;
    uint64_t loaded = 0;
  };

  State state = State::Off;
  std::array<char, 512> problem{};
  uint64_t passes = 0;
  double progress = 0;  // Of the current pass, from 0 to 1.
  Pass current;
  Pass last;
  int64_t last_end = 0;  // A TimestampTz.
};

}  // namespace cistern::cache
