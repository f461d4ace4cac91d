#include "cache/store/tally.h"

#include <gtest/gtest.h>

namespace cistern::cache {
namespace {

TEST(TallyTest, SumsByKey) {
  Tally tally(64);
  tally.add({1, 2}, {.tier_hits = 1, .tier_time = 10});
  tally.add({2, 1}, {.storage_reads = 5});
  tally.add({1, 2}, {.tier_hits = 2, .storage_reads = 1});
  EXPECT_EQ(tally.take({1, 2}), (Usage{.tier_hits = 3, .storage_reads = 1, .tier_time = 10}));
  EXPECT_EQ(tally.take({1, 2}), Usage{});
  tally.clear();
  EXPECT_EQ(tally.take({2, 1}), Usage{});
}

TEST(TallyTest, AKeyInUseOutlastsAStreamOfNewOnes) {
  Tally tally(64);
  for (uint64_t key = 1; key <= 1000; ++key) {
    tally.add({0, 0}, {.tier_hits = 1});
    tally.add({key, 0}, {.tier_hits = 1});
  }
  EXPECT_EQ(tally.take({0, 0}).tier_hits, 1000U);
  EXPECT_EQ(tally.take({1000, 0}).tier_hits, 1U);
  EXPECT_EQ(tally.take({1, 0}).tier_hits, 0U);
}

}  // namespace
}  // namespace cistern::cache
