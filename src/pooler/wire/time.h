#pragma once

#include <chrono>

namespace cistern {

// The state machines are given the time; only the layers with I/O read the clock.
using Clock = std::chrono::steady_clock;
using Time = Clock::time_point;
using Duration = std::chrono::microseconds;

constexpr Time kNever = Time::max();

// When a timeout that began at `start` ends. Zero switches a timeout off.
constexpr Time expiry(Time start, Duration timeout) {
  return timeout > Duration::zero() ? start + timeout : kNever;
}

constexpr Duration elapsed(Time start, Time now) {
  return now > start ? std::chrono::duration_cast<Duration>(now - start) : Duration::zero();
}

}  // namespace cistern
