#include "pooler/cluster/wal_history.h"

#include <gtest/gtest.h>

namespace cistern {
namespace {

Time at_second(std::uint64_t second) { return Time(std::chrono::seconds(second)); }

TEST(WalHistory, KnowsWhenEachPositionWasFirstPassed) {
  WalHistory history;
  history.add(100, at_second(1));
  history.add(200, at_second(2));
  history.add(200, at_second(3));
  EXPECT_EQ(history.passed(99), at_second(1));
  EXPECT_EQ(history.passed(100), at_second(2));
  EXPECT_EQ(history.passed(200), kNever);
  history.add(50, at_second(4));
  EXPECT_EQ(history.passed(50), kNever);
}

TEST(WalHistory, ThinningNeverHidesLagAndKeepsRecentTimesExact) {
  constexpr std::uint64_t kLast = 50'000;
  WalHistory history;
  for (std::uint64_t i = 1; i <= kLast; ++i) history.add(i, at_second(i));
  for (std::uint64_t i = 0; i < kLast; ++i) {
    ASSERT_LE(history.passed(i), at_second(i + 1));
    if (i > kLast - 4000) {
      ASSERT_EQ(history.passed(i), at_second(i + 1));
    }
  }
}

}  // namespace
}  // namespace cistern
