#include "cache/store/index.h"

#include "cache/store/test_support.h"

namespace cistern::cache {
namespace {

class IndexTest : public testing::Test {
 protected:
  static constexpr uint32_t kCapacity = 1024;
  static constexpr PageKey kKey{kTable, 7};

  uint32_t generation(const PageKey& key) { return index_.generation(key.segment()); }

  Probe probe(const PageKey& key, Index::Touch touch = Index::Touch::No) {
    return index_.probe(key, generation(key), touch);
  }

  bool has(const PageKey& key) { return probe(key).location.has_value(); }

  bool claims(const Ticket& ticket) {
    return index_.claim(kKey, ticket, Admission::Always, 0).has_value();
  }

  bool fill(const PageKey& key, Admission admission = Admission::Always, Lsn redo = 0) {
    const auto location = index_.claim(key, probe(key).ticket, admission, redo);
    if (location) index_.publish(*location);
    return location.has_value();
  }

  void fill_run(const Fork& fork, uint32_t count, Admission admission = Admission::Always) {
    for (uint32_t block = 0; block < count; ++block) fill({fork, block}, admission);
  }

  uint32_t count_cached(const Fork& fork, uint32_t count) {
    uint32_t found = 0;
    for (uint32_t block = 0; block < count; ++block) found += has({fork, block}) ? 1 : 0;
    return found;
  }

  void write(const PageKey& key, Lsn redo = 0) {
    index_.end_write(key, index_.begin_write(key, generation(key)), redo);
  }

  Index index_{kCapacity};
};

TEST_F(IndexTest, EveryPartOfTheKeyCounts) {
  ASSERT_TRUE(fill(kKey));
  EXPECT_TRUE(has(kKey));
  const uint32_t sets = index_.set_count();
  for (uint32_t other = 1; other < 20 * sets; ++other) {
    EXPECT_FALSE(has({{1663 + other, 5, 16384, 0}, 7}) || has({{1663, 5 + other, 16384, 0}, 7}) ||
                 has({{1663, 5, 16384 + other, 0}, 7}) || has(kKey + other));
  }
  EXPECT_FALSE(has({{1663, 5, 16384, 1}, 7}));
}

TEST_F(IndexTest, AWriteRemovesThePageBeforeStorageChanges) {
  fill(kKey);
  EXPECT_TRUE(index_.begin_write(kKey, generation(kKey)).was_cached);
  EXPECT_FALSE(has(kKey));
  EXPECT_EQ(index_.used(), 0U);
}

TEST_F(IndexTest, AReadThatAWriteOvertookIsNotAdmitted) {
  const Ticket ticket = probe(kKey).ticket;
  write(kKey);
  EXPECT_FALSE(claims(ticket));
}

TEST_F(IndexTest, AReadMadeDuringAWriteIsNotAdmitted) {
  const PendingWrite pending = index_.begin_write(kKey, generation(kKey));
  const Ticket ticket = probe(kKey).ticket;
  EXPECT_FALSE(claims(ticket));
  const auto written = index_.end_write(kKey, pending, 0);
  EXPECT_FALSE(claims(ticket));
  EXPECT_TRUE(written && claims(*written));
}

TEST_F(IndexTest, NeitherOfTwoOverlappingWritesIsAdmitted) {
  const PendingWrite first = index_.begin_write(kKey, generation(kKey));
  const PendingWrite second = index_.begin_write(kKey, generation(kKey));
  EXPECT_FALSE(index_.end_write(kKey, second, 0));
  EXPECT_FALSE(index_.end_write(kKey, first, 0));
}

TEST_F(IndexTest, AWriteCancelsAFillWhoseSlotStaysReserved) {
  const auto old = index_.claim(kKey, probe(kKey).ticket, Admission::Always, 0);
  write(kKey);
  const auto fresh = index_.claim(kKey, probe(kKey).ticket, Admission::Always, 0);
  ASSERT_TRUE(old && fresh);
  EXPECT_NE(old->position, fresh->position);
  index_.publish(*old);
  EXPECT_FALSE(has(kKey));
  index_.publish(*fresh);
  EXPECT_EQ(probe(kKey).location, fresh);
}

TEST_F(IndexTest, NoReadIsAdmittedAcrossAChangeToItsFile) {
  const Ticket before = probe(kKey).ticket;
  index_.begin_change(kKey.segment());
  const Ticket during = probe(kKey).ticket;
  EXPECT_FALSE(claims(during));
  index_.end_change(kKey.segment(), 0);
  EXPECT_FALSE(claims(before));
  EXPECT_FALSE(claims(during));
  EXPECT_TRUE(claims(probe(kKey).ticket));
}

TEST_F(IndexTest, InvalidatesExactlyARange) {
  fill_run(kTable, 400);
  fill_run(kOtherTable, 400);
  index_.invalidate({kTable, 100}, 200);
  EXPECT_EQ(count_cached(kTable, 100), 100U);
  EXPECT_EQ(count_cached(kTable, 300), 100U);
  EXPECT_EQ(index_.used(), 600U);
}

TEST_F(IndexTest, ClearingVoidsFillsInProgress) {
  const auto filling = index_.claim(kKey + 1, probe(kKey + 1).ticket, Admission::Always, 0);
  const Ticket ticket = probe(kKey).ticket;
  index_.clear();
  index_.publish(*filling);
  EXPECT_FALSE(has(kKey + 1) || claims(ticket));
}

TEST_F(IndexTest, AReusedSlotIsANewLocation) {
  fill(kKey);
  const Location first = *probe(kKey).location;
  write(kKey);
  fill(kKey);
  EXPECT_EQ(probe(kKey).location->position, first.position);
  EXPECT_FALSE(index_.still_holds(kKey, first));
}

TEST_F(IndexTest, RewrittenPagesGoBackToTheirPlaces) {
  constexpr uint32_t kCount = kCapacity / 2;
  const auto positions = [&] {
    std::vector<uint64_t> all(kCount);
    for (uint32_t block = 0; block < kCount; ++block) {
      all[block] = probe({kTable, block}).location.value().position;
    }
    return all;
  };
  fill_run(kTable, kCount);
  const auto before = positions();
  for (uint32_t block = 0; block < kCount; ++block) write({kTable, block});
  fill_run(kOtherTable, kCount / 2);
  for (uint32_t block = kCount; block-- > 0;) fill({kTable, block});
  EXPECT_EQ(positions(), before);
}

TEST_F(IndexTest, ARelationAsLargeAsTheCacheFits) {
  fill_run(kTable, kCapacity, Admission::IfRoom);
  EXPECT_EQ(index_.used(), kCapacity);
}

TEST_F(IndexTest, AScanEvictsNothing) {
  fill_run(kTable, kCapacity / 2);
  for (int pass = 0; pass < 3; ++pass) fill_run(kOtherTable, 4 * kCapacity, Admission::IfRoom);
  EXPECT_EQ(count_cached(kTable, kCapacity), kCapacity / 2);
}

TEST_F(IndexTest, AFullCacheAdmitsAtTheSecondTouch) {
  fill_run(kOtherTable, kCapacity);
  EXPECT_FALSE(fill(kKey, Admission::SecondTouch));
  EXPECT_TRUE(fill(kKey, Admission::SecondTouch));
  EXPECT_EQ(index_.evictions(), 1U);
}

TEST_F(IndexTest, PagesInUseOutlastTheOthers) {
  fill(kKey);
  for (uint32_t block = 0; block < 8 * kCapacity; ++block) {
    fill({kOtherTable, block});
    ASSERT_TRUE(probe(kKey, Index::Touch::Yes).location);
  }
}

TEST_F(IndexTest, RecoveryForgetsWorkInProgress) {
  index_.begin_write(kKey, generation(kKey));
  index_.begin_change(kKey.segment());
  index_.claim({kOtherTable, 1}, probe({kOtherTable, 1}).ticket, Admission::Always, 0);
  index_.recover(std::nullopt);
  EXPECT_TRUE(fill(kKey));
  EXPECT_TRUE(fill({kOtherTable, 1}));
}

TEST_F(IndexTest, RecoveryKeepsOnlyWhatACheckpointCovers) {
  for (const Lsn start : {Lsn{800}, (Lsn{8} << 32) - 800}) {  // The second wraps the stamps.
    index_.clear();
    const Lsn checkpoint = start + 1600;
    fill(kKey, Admission::Always, start);
    write(kKey + 1, checkpoint);
    fill(kKey + 1, Admission::Always, checkpoint);
    fill(kKey + 2, Admission::Always, checkpoint + 80);  // During a checkpoint that did not end.
    fill({kOtherTable, 0}, Admission::Always, checkpoint);
    index_.recover(checkpoint);
    EXPECT_TRUE(has(kKey));
    EXPECT_FALSE(has(kKey + 1) || has(kKey + 2));
    EXPECT_TRUE(has({kOtherTable, 0})) << "its file has not been written";
  }
}

TEST_F(IndexTest, AfterAnUncleanStartOnlySurvivorsOutliveAnotherCrash) {
  fill(kKey, Admission::Always, 800);
  index_.recover(800);
  index_.assume_all_written(800);
  fill(kKey + 1, Admission::Always, 800);
  index_.recover(800);
  EXPECT_TRUE(has(kKey));
  EXPECT_FALSE(has(kKey + 1));
}

TEST(IndexSize, IsAtMost32BytesAPage) {
  for (const uint64_t pages : {128U, 1U << 14, 1U << 22}) {
    EXPECT_LE(Index(pages).bytes(), 32 * pages);
  }
}

}  // namespace
}  // namespace cistern::cache
