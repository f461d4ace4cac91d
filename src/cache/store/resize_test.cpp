#include "cache/store/resize.h"

#include "cache/store/test_support.h"

namespace cistern::cache {
namespace {

class ResizeTest : public StoreFixture {
 protected:
  void SetUp() override {
    StoreFixture::SetUp();
    resize_.emplace(*folder_, *store_);
    for (uint32_t block = 0; block < 200; ++block) offer({kTable, block}, static_cast<int>(block));
  }

  void finish() {
    while (resize_->under_way()) ASSERT_TRUE(resize_->step());
  }

  void expect_pages_from(uint32_t first) {
    for (uint32_t block = first; block < 200; ++block) ASSERT_EQ(cached({kTable, block}), block);
  }

  std::optional<Resize> resize_;
};

TEST_F(ResizeTest, PagesAreHitsBeforeAndAfterTheyMove) {
  for (const uint64_t pages : {4096U, 256U, 352U}) {
    ASSERT_TRUE(resize_->begin(pages));
    expect_pages_from(0);
    finish();
    expect_pages_from(0);
    EXPECT_EQ(store_->index().capacity(), pages);
    EXPECT_EQ(store_->index().used(), 200U);
  }
}

TEST_F(ResizeTest, AWriteRemovesAPageThatHasYetToMove) {
  Index& index = store_->index();
  const PendingWrite before = index.begin_write({kTable, 0}, 0);
  ASSERT_TRUE(resize_->begin(2048));
  index.end_write({kTable, 1}, index.begin_write({kTable, 1}, 0), 0);
  index.invalidate({kTable, 2}, 8);
  finish();
  EXPECT_FALSE(offer({kTable, 0}, 1)) << "its write has not ended";
  index.end_write({kTable, 0}, before, 0);
  EXPECT_EQ(index.used(), 190U);
  expect_pages_from(10);
}

TEST_F(ResizeTest, WaitsForAPageThatIsOnItsWayToTheOldFile) {
  ASSERT_TRUE(enqueue({kOtherTable, 0}, 7));
  ASSERT_TRUE(resize_->begin(2048));
  while (resize_->step()) ASSERT_TRUE(resize_->under_way());
  store_->drain(kAmpleTime);
  finish();
  EXPECT_EQ(cached({kOtherTable, 0}), 7);
}

TEST_F(ResizeTest, ADamagedPageDoesNotMove) {
  const Page wrong = page_of(99);
  store_->disk().write(0, probe({kTable, 0}).location->position, {&wrong, 1});
  ASSERT_TRUE(resize_->begin(2048));
  finish();
  EXPECT_FALSE(probe({kTable, 0}).location);
  expect_pages_from(1);
}

TEST_F(ResizeTest, AnotherProcessCarriesOnAfterACrash) {
  ASSERT_TRUE(resize_->begin(2048));
  store_->recover(std::nullopt);
  resize_.emplace(*folder_, *store_);
  finish();
  expect_pages_from(0);
  EXPECT_TRUE(offer({kOtherTable, 0}, 1));
}

}  // namespace
}  // namespace cistern::cache
