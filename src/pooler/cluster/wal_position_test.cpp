#include "pooler/cluster/wal_position.h"

#include <gtest/gtest.h>

namespace cistern {
namespace {

TEST(WalPosition, IsTwoHexadecimalHalves) {
  EXPECT_EQ(parse_wal_position("16/B374D848"), 0x16B374D848U);
  EXPECT_EQ(parse_wal_position("FFFFFFFF/FFFFFFFF"), UINT64_MAX);
  for (const char* text : {"", "16", "/1", "1/", "1/2/3", "1/100000000", "-1/0", "x/y"}) {
    EXPECT_FALSE(parse_wal_position(text)) << text;
  }
}

TEST(WalPosition, ReplayNeedNotPassAHeaderThatNoRecordFollows) {
  EXPECT_EQ(replay_target(0x1002000 + 24), 0x1002000U);
  EXPECT_EQ(replay_target(0x2000000 + 40), 0x2000000U);
  // The shortest record that begins on the page ends here.
  EXPECT_EQ(replay_target(0x1002000 + 48), 0x1002030U);
  EXPECT_EQ(replay_target(0x1001FF8), 0x1001FF8U);
}

}  // namespace
}  // namespace cistern
