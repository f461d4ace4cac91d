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
      curve.read({key, 1}, Access::Random);
      const Probe found = index.probe(key, 0, Index::Touch::Yes);
      hits += found.location ? 1 : 0;
      if (const auto place = index.claim(key, found.ticket, Admission::SecondTouch, 0)) {
        index.publish(*place);
      }
    }
    EXPECT_NEAR(hit_ratio(curve, kCapacity), static_cast<double>(hits) / kReads, 0.05) << skew;
  }
}

// Lone reads leave part of each stretch of the table cached, and then it is scanned.
TEST(MissCurveTest, AgreesWithAWholeIndexOnScans) {
  static constexpr uint32_t kTablePages = 20000;
  for (const uint64_t capacity : {4096U, 12288U}) {
    MissCurve curve;
    Index index(capacity);
    const auto read = [&](const PageRun& run, Access access) {
      curve.read(run, access);
      int hits = 0;
      for (uint32_t at = 0; at < run.count; ++at) {
        const Probe found = index.probe(run.first + at, 0, Index::Touch::No);
        hits += found.location ? 1 : 0;
        if (const auto place =
                index.claim(run.first + at, found.ticket, admission_for(access), 0)) {
          index.publish(*place);
        }
      }
      return hits;
    };
    std::mt19937 random(1);
    for (uint64_t count = 0; count < capacity / 2; ++count) {
      read({{kTable, static_cast<uint32_t>(random() % kTablePages)}, 1}, Access::Random);
    }
    curve.reset_counts();
    int hits = 0;
    for (uint32_t block = 0; block < 3 * kTablePages; block += 32) {
      hits += read({{kTable, block % kTablePages}, 32}, Access::Scan);
    }
    EXPECT_NEAR(hit_ratio(curve, capacity), hits / (3.0 * kTablePages), 0.05) << capacity;
  }
}

TEST(MissCurveTest, WrittenPagesHitAndDroppedOnesMakeRoom) {
  MissCurve curve;
  curve.write({{kOtherTable, 0}, 2048}, Access::Scan);
  curve.forget({{kOtherTable, 0}, 2000});
  curve.forget({{kOtherTable, 2000}, 48});
  curve.write({{kTable, 0}, 2048}, Access::Scan);
  for (uint32_t block = 0; block < 2048; ++block) curve.read({{kTable, block}, 1}, Access::Scan);
  EXPECT_EQ(hit_ratio(curve, 2048), 1);
  EXPECT_EQ(curve.points().useful, 1U);
  EXPECT_EQ(curve.points().all.back().pages * kPageSize, uint64_t{16} << 40);
}

}  // namespace
}  // namespace cistern::cache
