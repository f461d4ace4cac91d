#pragma once

#include <chrono>
#include <deque>
#include <map>
#include <numeric>
#include <optional>
#include <string_view>
#include <utility>

#include "insights/churn/advice.h"
#include "insights/history/sample.h"

namespace cistern::insights {

// Turns counters that only grow into rates a second.
class RateMeter {
 public:
  // The rate since the last reading. The first reading gives none, and neither does one after the
  // counter was reset. `metric` must be one of the constants.
  std::optional<double> rate(std::string_view metric, double counter) {
    const Reading now{Clock::now(), counter};
    const auto [entry, first] = last_.try_emplace(metric, now);
    const Reading before = std::exchange(entry->second, now);
    if (first || counter < before.counter) return std::nullopt;
    const std::chrono::duration<double> elapsed = now.time - before.time;
    return (counter - before.counter) / elapsed.count();
  }

  // The same, but not divided by the time: its sum is exact however late a reading comes.
  std::optional<double> growth(std::string_view metric, double counter) {
    const auto last = last_.find(metric);
    const double before = last == last_.end() ? 0 : last->second.counter;
    return rate(metric, counter) ? std::optional(counter - before) : std::nullopt;
  }

  // Also adds the rate to `sample`.
  std::optional<double> measure(Sample& sample, std::string_view metric, double counter) {
    const auto found = rate(metric, counter);
    if (found) sample.measure(metric, *found);
    return found;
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

// The mean of a rate over its last 60 samples, or over all there are.
class MinuteMean {
 public:
  // Nothing while they add up to too few to judge, as in the churn report.
  void measure(Sample& sample, std::string_view metric, double rate) {
    rates_.push_back(rate);
    if (rates_.size() > 60) rates_.pop_front();
    const double sum = std::accumulate(rates_.begin(), rates_.end(), 0.0);
    if (sum >= kFewestToJudge && rates_.size() >= 5) {
      sample.measure(metric, sum / static_cast<double>(rates_.size()));
    }
  }

 private:
  std::deque<double> rates_;
};

}  // namespace cistern::insights
