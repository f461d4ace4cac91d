#include "cache/store/health.h"

#include <gtest/gtest.h>

namespace cistern::cache {
namespace {

using namespace std::chrono_literals;

class HealthTest : public testing::Test {
 protected:
  // Reads that each take this long, where storage takes a millisecond.
  void read(int count, Clock::duration time) {
    for (int number = 0; number < count; ++number) health_.note_excess(time - 1ms, now_ += time);
  }

  Health health_{};
  Clock::time_point now_{1h};
};

TEST_F(HealthTest, ADiskThatStaysSlowerThanStorageIsSuspended) {
  read(900, 3ms);
  EXPECT_FALSE(health_.suspended());
  read(200, 3ms);
  EXPECT_EQ(health_.suspension(), Suspension::Slow);
  health_.retry();
  read(1, 3ms);
  EXPECT_FALSE(health_.suspended());
}

TEST_F(HealthTest, OccasionalSlowReadsAreMadeUpFor) {
  for (int round = 0; round < 100; ++round) {
    read(1, 200ms);
    read(300, 100us);
  }
  EXPECT_FALSE(health_.suspended());
}

TEST_F(HealthTest, OneHiccupUnderManyQueriesIsForgiven) {
  for (int query = 0; query < 500; ++query) health_.note_excess(50ms, now_);
  read(10000, 100us);
  EXPECT_FALSE(health_.suspended());
}

TEST_F(HealthTest, FewProcessesWaitForAQuietDiskAndNoneForLong) {
  for (uint32_t process = 0; process < Health::kMostStalled; ++process) {
    EXPECT_TRUE(health_.may_wait(now_ + 1s * (process > 0)));
    health_.begin_wait(now_);
  }
  EXPECT_TRUE(health_.may_wait(now_ + 1ms));
  EXPECT_FALSE(health_.may_wait(now_ + 1s));
  EXPECT_FALSE(health_.suspended());
  EXPECT_FALSE(health_.may_wait(now_ + 3s));
  EXPECT_EQ(health_.suspension(), Suspension::Hung);
}

TEST_F(HealthTest, ErrorsAreNotRetried) {
  health_.suspend(Suspension::Slow);
  for (uint32_t error = 0; error < Health::kErrorsToSuspend; ++error)
    health_.record(Fault::Read, {});
  health_.retry();
  EXPECT_EQ(health_.suspension(), Suspension::Errors);
  EXPECT_EQ(health_.suspensions(), 1U);
}

}  // namespace
}  // namespace cistern::cache
