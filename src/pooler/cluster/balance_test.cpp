#include "pooler/cluster/balance.h"

#include <gtest/gtest.h>

#include <vector>

namespace cistern {
namespace {

using Uses = std::vector<HostUse>;

TEST(Balance, TurnsGoRoundTheUsableHosts) {
  const Uses hosts{{true, true}, {false, true}, {true, false}};
  EXPECT_EQ(next_in_turn(hosts, 1, false), 2U);
  EXPECT_EQ(next_in_turn(hosts, 1, true), 0U);
  EXPECT_EQ(next_in_turn(hosts, 3, false), 0U);
  EXPECT_EQ(next_in_turn(Uses{{true, false}}, 0, true), 0U);
  EXPECT_EQ(next_in_turn(Uses{{false, true}}, 0, true), std::nullopt);
}

TEST(Balance, AReaderIsChosenByRoomThenServersThenWork) {
  EXPECT_EQ(least_used(Uses{{true, false, 0, 0}, {true, true, 5, 5}}), 1U);
  EXPECT_EQ(least_used(Uses{{true, true, 2, 0}, {true, true, 1, 9}}), 1U);
  EXPECT_EQ(least_used(Uses{{true, true, 1, 3}, {true, true, 1, 2}, {false, true, 0, 0}}), 1U);
  EXPECT_EQ(least_used(Uses{{false, true}}), std::nullopt);
}

TEST(Balance, AServerMovesOnlyIfThatEvensThingsOut) {
  EXPECT_EQ(overused(Uses{{true, true, 0}, {true, true, 2}}), 1U);
  EXPECT_EQ(overused(Uses{{true, true, 1}, {true, true, 2}}), std::nullopt);
  EXPECT_EQ(overused(Uses{{true, false, 0}, {true, true, 9}}), std::nullopt);
  EXPECT_EQ(overused(Uses{{false, true, 0}, {true, true, 9}}), std::nullopt);
}

}  // namespace
}  // namespace cistern
