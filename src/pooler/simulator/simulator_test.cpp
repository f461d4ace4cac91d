#include "pooler/simulator/simulator.h"

#include <gtest/gtest.h>

#include <algorithm>

namespace cistern::simulator {
namespace {

#ifdef NDEBUG
constexpr std::uint64_t kSeeds = 2000;
#else
constexpr std::uint64_t kSeeds = 200;
#endif

TEST(Simulator, EveryAssertionHoldsUnderEveryFault) {
  Outcome total;
  const auto lacks_any = [&] { return std::ranges::count(total.counts, 0U) > 0; };
  for (std::uint64_t seed = 1; seed <= kSeeds || (lacks_any() && seed <= 2000); ++seed) {
    const Outcome outcome = simulate(seed);
    ASSERT_EQ(outcome.violation, "") << "to replay it: cistern-simulator " << seed;
    for (std::size_t n = 0; n < total.counts.size(); ++n) total.counts[n] += outcome.counts[n];
  }
  for (std::size_t n = 0; n < total.counts.size(); ++n) {
    EXPECT_GT(total.counts[n], 0U) << "there were no " << kCountNames[n];
  }
}

TEST(Simulator, ASeedGivesTheSameBytesAtTheSameTimes) {
  for (std::uint64_t seed = 1; seed <= kSeeds / 20; ++seed) {
    const std::uint64_t digest = simulate(seed).digest;
    EXPECT_NE(simulate(seed + 1).digest, digest);
    EXPECT_EQ(simulate(seed).digest, digest);
  }
}

}  // namespace
}  // namespace cistern::simulator
