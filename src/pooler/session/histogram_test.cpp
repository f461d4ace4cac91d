#include "pooler/session/histogram.h"

#include <gtest/gtest.h>

namespace cistern {
namespace {

std::size_t bucket_of(Duration duration) {
  Histogram histogram;
  histogram.add(duration);
  return std::ranges::find(histogram.buckets, 1U) - histogram.buckets.begin();
}

TEST(Histogram, ABucketTakesItsBoundAndNoMore) {
  for (std::size_t bucket = 0; bucket < Histogram::kBounded; ++bucket) {
    EXPECT_EQ(bucket_of(Histogram::bound(bucket)), bucket);
    EXPECT_EQ(bucket_of(Histogram::bound(bucket) + Duration(1)), bucket + 1);
  }
}

TEST(Histogram, TheEndBucketsTakeTheExtremes) {
  EXPECT_EQ(bucket_of(Duration::zero()), 0U);
  EXPECT_EQ(bucket_of(Duration::max()), Histogram::kBounded);
}

}  // namespace
}  // namespace cistern
