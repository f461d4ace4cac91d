#include "pooler/io/gathering.h"

#include <gtest/gtest.h>

#include <functional>

namespace cistern {
namespace {

// The mean goal over many waits, each of which brings `events(goal)`.
double mean_goal(bool on, const std::function<int(int)>& events) {
  constexpr int kWaits = 50'000;
  Gathering gathering;
  gathering.configure(on, 16);
  double sum = 0;
  for (int wait = 0; wait < kWaits; ++wait) {
    const int goal = gathering.next_goal();
    gathering.count(events(goal));
    sum += goal;
  }
  return sum / kWaits;
}

TEST(Gathering, ClimbsToItsLimitWhileGoalsAreMet) {
  EXPECT_GT(mean_goal(true, [](int goal) { return goal; }), 14);
}

TEST(Gathering, SeldomMakesSparseEventsWait) {
  EXPECT_LT(mean_goal(true, [](int) { return 1; }), 1.01);
}

TEST(Gathering, WaitsForNoMoreWhereEventsPileUpAnyway) {
  EXPECT_EQ(mean_goal(true, [](int) { return 20; }), 1);
}

TEST(Gathering, NeverWaitsWithACpuToSpare) {
  EXPECT_EQ(mean_goal(false, [](int goal) { return goal; }), 1);
}

}  // namespace
}  // namespace cistern
