#include "cache/store/miss_curve.h"

#include <cmath>
#include <random>

#include "cache/store/test_support.h"

namespace cistern::cache {
namespace {

double hit_ratio(const MissCurve& curve, uint64_t pages) {
  const MissCurve::Points points = curve.points();
  const auto* point = std::ranges::find(points.all, pages, &MissCurve::Point::pages);
  return static_cast<double>(point->all_hits()) / static_cast<double>(points.reads);
}

// The server's tests compare small sizes. Here one set in 16 is sampled.
TEST(MissCurveTest, AgreesWithAWholeIndex) {
  static constexpr uint64_t kCapacity = 49152;
  static constexpr int kReads = 300000;
  for (const double skew : {1.0, 4.0}) {
    MissCurve curve;
    Index index(kCapacity);
    std::mt19937 random(1);
    int hits = 0;
    for (int read = 0; read < kReads; ++read) {
      const double share = std::pow(std::uniform_real_distribution()(random), skew);
      // Every second block, which a fixed choice of sets would always see or always miss.
      const PageKey key{kTable, static_cast<uint32_t>(share * 60000) * 2};
      curve.read(key, Access::Random);
      const Probe found = index.probe(key, 0, Index::Touch::Yes);
      hits += found.location ? 1 : 0;
      if (const auto place = index.claim(key, found.ticket, Admission::SecondTouch, 0)) {
        index.publish(*place);
      }
    }
    EXPECT_NEAR(hit_ratio(curve, kCapacity), static_cast<double>(hits) / kReads, 0.05) << skew;
  }
}

TEST(MissCurveTest, WrittenPagesHitAndDroppedOnesMakeRoom) {
  MissCurve curve;
  for (uint32_t block = 0; block < 2048; ++block) curve.write({kOtherTable, block}, Access::Scan);
  curve.forget({kOtherTable, 0}, 2000);
  curve.forget({kOtherTable, 2000}, 48);
  for (uint32_t block = 0; block < 2048; ++block) curve.write({kTable, block}, Access::Scan);
  for (uint32_t block = 0; block < 2048; ++block) curve.read({kTable, block}, Access::Scan);
  EXPECT_EQ(hit_ratio(curve, 2048), 1);
  EXPECT_EQ(curve.points().useful, 1U);
  EXPECT_EQ(curve.points().all.back().pages * kPageSize, uint64_t{16} << 40);
}

}  // namespace
}  // namespace cistern::cache
