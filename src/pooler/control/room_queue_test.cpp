#include "pooler/control/room_queue.h"

#include <gtest/gtest.h>

namespace cistern {
namespace {

using Pools = std::vector<std::uint64_t>;

class RoomQueueTest : public testing::Test {
 protected:
  // The pools that are asked when there is room for so many, under both quotas together.
  Pools offer(int room) {
    Pools asked;
    queue.offer({&database, &user}, [&](std::uint64_t pool) {
      asked.push_back(pool);
      if (room-- > 0) queue.leave(pool);
    });
    return asked;
  }

  Quota database;
  Quota user;
  RoomQueue queue;
};

TEST_F(RoomQueueTest, TheSmallestGoesFirstAndThenTheOneThatHasWaitedLongest) {
  queue.wait(1, &user, 2);
  queue.wait(4, &database, 0);
  queue.wait(3, &user, 0);
  queue.wait(2, &database, 1);
  EXPECT_EQ(offer(4), (Pools{4, 3, 2, 1}));
  EXPECT_TRUE(queue.empty());
}

TEST_F(RoomQueueTest, NobodyIsAskedBehindAPoolThatGotNothing) {
  for (std::uint64_t pool = 1; pool <= 1000; ++pool) queue.wait(pool, &user, 0);
  queue.wait(1001, &database, 0);
  EXPECT_EQ(offer(1), (Pools{1, 2, 1001}));
  EXPECT_FALSE(queue.is_behind(2, &user));
  EXPECT_TRUE(queue.is_behind(3, &user));
}

TEST_F(RoomQueueTest, APoolKeepsItsTurnThroughAChangeOfSizeOrQuota) {
  queue.wait(1, &database, 5);
  queue.wait(2, &user, 0);
  queue.wait(1, &user, 5);
  queue.resize(1, 0);
  queue.resize(3, 0);
  EXPECT_EQ(queue.quotas(), std::vector<const Quota*>{&user});
  EXPECT_EQ(offer(3), (Pools{1, 2}));
}

TEST_F(RoomQueueTest, ALineGoesOnWhenItsHeadMovesToAnother) {
  queue.wait(1, &database, 0);
  queue.wait(2, &database, 0);
  queue.offer({&database}, [&](std::uint64_t pool) {
    pool == 1 ? queue.wait(pool, &user, 0) : void(queue.leave(pool));
  });
  EXPECT_EQ(offer(2), Pools{1});
}

}  // namespace
}  // namespace cistern
