#include "cache/store/key_batch.h"

#include "cache/store/test_support.h"

namespace cistern::cache {
namespace {

using KeyBatchTest = StoreFixture;

TEST_F(KeyBatchTest, CarriesRunsThatEndAtSegments) {
  for (const uint32_t block : {3U, 4U, 5U, kSegmentPages - 1, kSegmentPages}) {
    offer({kTable, block}, 1);
  }
  const auto batch = KeyBatch::decode(KeyBatch::collect(store_->index(), 0).encode());
  ASSERT_TRUE(batch);
  EXPECT_EQ(batch->next_set, batch->set_count);
  const std::vector<PageRun> runs = {
      {{kTable, 3}, 3}, {{kTable, kSegmentPages - 1}, 1}, {{kTable, kSegmentPages}, 1}};
  EXPECT_EQ(batch->runs, runs);
}

TEST(KeyBatchPass, ListsEachPageOnce) {
  Index index(32768);
  for (PageKey key{kTable, 0}; key.block < 20000; ++key.block) {
    index.publish(*index.claim(key, {}, Admission::Always, 0));
  }
  uint64_t pages = 0;
  int batches = 0;
  for (uint64_t set = 0; set < index.set_count(); ++batches) {
    const KeyBatch batch = KeyBatch::collect(index, set);
    for (const PageRun& run : batch.runs) pages += run.count;
    set = batch.next_set;
  }
  EXPECT_EQ(pages, 20000U);
  EXPECT_GT(batches, 1);
}

TEST(KeyBatchText, IsRefusedWhenMalformed) {
  for (const char* text : {"", "x", "2 0 1\n", "1 0 0\n", "1 2 1\n", "1 0 1\n1 2 3\n",
                           "1 0 1\n1 2 3 4 0 1\n", "1 0 1\n1 2 3 0 131071 2\n"}) {
    EXPECT_FALSE(KeyBatch::decode(text)) << text;
  }
}

}  // namespace
}  // namespace cistern::cache
