#pragma once

#include <chrono>
#include <map>
#include <string_view>
#include <utility>

#include "insights/history/sample.h"

namespace cistern::insights {

// Turns counters that only grow into rates a second.
class RateMeter {
 public:
  // Adds the rate since the last reading to `sample`. The first reading gives none, and neither
  // does one after the counter was reset. `metric` must be one of the constants.
  void measure(Sample& sample, std::string_view metric, double counter) {
    const Reading now{Clock::now(), counter};
    const auto [entry, first] = last_.try_emplace(metric, now);
    const Reading before = std::exchange(entry->second, now);
    if (first || counter < before.counter) return;
    const std::chrono::duration<double> elapsed = now.time - before.time;
    sample.measure(metric, (counter - before.counter) / elapsed.count());
  }

  void reset() { last_.clear(); }

 private:
  using Clock = std::chrono::steady_clock;
  struct Reading {
    Clock::time_point time;
    double counter;
  };

  std::map<std::string_view, Reading> last_;
};

}  // namespace cistern::insights
