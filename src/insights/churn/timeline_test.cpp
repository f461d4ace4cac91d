#include "insights/churn/timeline.h"

#include <gtest/gtest.h>

#include <algorithm>
#include <random>

#include "insights/churn/tracker.h"

namespace cistern::insights {
namespace {

TEST(Movement, StretchesComposeToWhatCountingInOrderGives) {
  std::mt19937 random(1);
  for (int round = 0; round < 200; ++round) {
    std::int64_t open = 3, peak = open;
    Movement whole, stretch;
    for (int step = 0; step < 100; ++step) {
      const auto dice = random() % 40;
      if (dice == 0) {
        stretch.restart();
        open = 0;
      } else {
        const int change = dice % 2 == 0 && open > 0 ? -1 : 1;
        stretch.change(change);
        peak = std::max(peak, open += change);
      }
      if (random() % 8 == 0) whole.append(std::exchange(stretch, {}));
    }
    whole.append(stretch);
    EXPECT_EQ(whole.peak(3), peak);
    EXPECT_EQ(whole.after(3), open);
  }
}

TEST(Timeline, FoldingKeepsTotalsAndTheBusiestSecond) {
  Timeline timeline(2);
  for (int second = 0; second < 600; ++second) {
    timeline.at(second).counts[Connections] = second == 70 ? 9 : 1;
  }
  const Timeline::Contents contents = std::move(timeline).finish();
  EXPECT_EQ(contents.interval, 60);
  ASSERT_EQ(contents.slices.size(), 10U);
  EXPECT_EQ(contents.slices[1].slice.counts[Connections], 68);
  EXPECT_EQ(contents.peak_second[Connections].time, 70);
}

TEST(NameTable, InventedNamesEndUpTogether) {
  NameTable names;
  const std::uint32_t first = names.id("app");
  for (int i = 0; i < 30'000; ++i) names.id(std::to_string(i));
  EXPECT_EQ(names.name(names.id("one more")), "(others)");
  EXPECT_EQ(names.id("app"), first);
}

}  // namespace
}  // namespace cistern::insights
