#include "cache/store/store.h"

#include <sys/wait.h>
#include <unistd.h>

#include <cstring>
#include <random>

#include "cache/store/resize.h"
#include "cache/store/sizing.h"
#include "cache/store/test_support.h"

namespace cistern::cache {
namespace {

using StoreTest = StoreFixture;

template <typename Work>
pid_t in_child(Work work) {
  const pid_t child = fork();
  if (child == 0) _exit(work());
  return child;
}

int exit_status(pid_t child) {
  int status = -1;
  waitpid(child, &status, 0);
  return status;
}

TEST_F(StoreTest, AQueuedPageIsAHitOnceWritten) {
  ASSERT_TRUE(enqueue({kTable, 1}, 11));
  EXPECT_EQ(cached({kTable, 1}), std::nullopt);
  EXPECT_EQ(store_->drain(kAmpleTime), 1U);
  EXPECT_EQ(cached({kTable, 1}), 11);
}

TEST_F(StoreTest, AFullQueueDropsPagesOrLeavesThemToTheCaller) {
  reopen(8192);
  uint32_t block = 0;
  while (enqueue({kTable, block}, 1)) ++block;
  EXPECT_EQ(store_->counters().pages_dropped, 1U);
  EXPECT_TRUE(enqueue({kTable, block}, 2, Store::Writer::FillerOrCaller));
  EXPECT_EQ(cached({kTable, block}), 2);
  EXPECT_EQ(store_->drain(kAmpleTime), block);
  EXPECT_EQ(store_->index().used(), block + 1);
}

TEST_F(StoreTest, AScanDoesNotSeeAPageThatItReadAheadBeforeAWrite) {
  for (uint32_t block = 0; block < 20; ++block) offer({kTable, block}, 1);
  for (uint32_t block = 0; block < 20; ++block) {
    const PageKey next{kTable, block + 1};
    store_->prefetch({{kTable, block}, 20});
    EXPECT_EQ(cached({kTable, block}), block == 0 ? 1 : 2);
    store_->index().end_write(next, store_->index().begin_write(next, 0), 0);
    offer(next, 2);
  }
  EXPECT_EQ(store_->health().count(Fault::Checksum), 0U);
}

TEST_F(StoreTest, ADamagedPageIsAMissAndIsReportedOnce) {
  for (const uint32_t block : {1U, 2U}) {
    offer({kTable, block}, 1);
    const Page wrong = page_of(9);
    store_->disk().write(0, probe({kTable, block}).location->position, {&wrong, 1});
    EXPECT_EQ(cached({kTable, block}), std::nullopt);
    EXPECT_EQ(store_->health().take_report(Fault::Checksum).has_value(), block == 1);
  }
  EXPECT_EQ(store_->index().used(), 0U);
}

TEST_F(StoreTest, ASlotReusedDuringAReadIsAMissAndNoFault) {
  const PageKey key{kTable, 1};
  offer(key, 1);
  const Probe before = probe(key);
  store_->index().invalidate(key, 1);
  offer(key, 2);
  Page page;
  std::byte* target = page.bytes.data();
  EXPECT_FALSE(store_->read(key, {&before, 1}, {&target, 1}));
  EXPECT_EQ(store_->health().count(Fault::Checksum), 0U);
}

TEST_F(StoreTest, RepeatedErrorsSuspendTheDisk) {
  for (uint32_t block = 0; block < Health::kErrorsToSuspend; ++block) offer({kTable, block}, 1);
  std::filesystem::resize_file(folder_->path_of("pages"), 0);
  for (uint32_t block = 0; block < Health::kErrorsToSuspend; ++block) {
    EXPECT_FALSE(store_->health().suspended());
    EXPECT_EQ(cached({kTable, block}), std::nullopt);
  }
  EXPECT_FALSE(offer({kTable, 0}, 1));
  store_->health().resume();
  EXPECT_TRUE(offer({kTable, 0}, 1));
}

TEST_F(StoreTest, PrefetchesGiveWayWhenTheyAreNeverUsed) {
  for (uint32_t block = 0; block < 1000; ++block) offer({kTable, block}, block % 100);
  uint32_t hinted = 0;
  while (store_->prefetch({{kTable, hinted}, 1}) == 1) ++hinted;
  EXPECT_GE(hinted, 16U);
  EXPECT_EQ(store_->prefetch({{kTable, 400}, 1}), 0U);
  for (uint32_t block = 999; block > 500; --block) ASSERT_EQ(cached({kTable, block}), block % 100);
  for (const uint32_t block : {400, 410, 420})
    EXPECT_EQ(store_->prefetch({{kTable, block}, 1}), 1U);
  for (uint32_t block = 0; block < 500; ++block) ASSERT_EQ(cached({kTable, block}), block % 100);
}

TEST_F(StoreTest, FetchesThatAScanHasPassedMakeRoom) {
  for (uint32_t block = 0; block < 640; ++block) offer({kTable, block}, 1);
  const uint32_t begun = store_->prefetch({{kTable, 0}, 640});
  ASSERT_LT(begun, 600U);
  Disk& disk = store_->disk();
  for (uint32_t block = 0; block < begun; block += 16) {
    ASSERT_TRUE(disk.wait(*disk.find(*probe({kTable, block}).location)));
  }
  disk.release_behind({kOtherTable, 64});
  EXPECT_EQ(store_->prefetch({{kTable, begun}, 32}), 0U);
  disk.release_behind({kTable, 64});
  EXPECT_NE(disk.find(*probe({kTable, 64}).location), nullptr);
  EXPECT_EQ(store_->prefetch({{kTable, begun}, 32}), 32U);
}

TEST_F(StoreTest, TheFolderServesOneServer) {
  EXPECT_FALSE(Folder::open(directory_));
  folder_->unlock();
  EXPECT_TRUE(Folder::open(directory_));
}

// "Storage" is a counter for each page. A hit may never be older than a write that had ended, even
// while the pages move from one size to the next.
TEST_F(StoreTest, RacingProcessesNeverHitAnOldVersion) {
  static constexpr uint32_t kBlocks = 4;
  const SharedArray<std::atomic<uint32_t>> storage(kBlocks);
  Index& index = store_->index();

  const auto work = [&](uint32_t seed) {
    std::minstd_rand random(seed);
    for (int step = 0; step < 4000; ++step) {
      const PageKey key{kTable, static_cast<uint32_t>(random() % kBlocks)};
      if (random() % 4 == 0) {
        const PendingWrite write = index.begin_write(key, 0);
        sched_yield();
        ++storage[key.block];
        index.end_write(key, write, 0);
        continue;
      }
      const Probe found = probe(key);
      const uint32_t version = storage[key.block];
      Page page{};
      std::byte* bytes = page.bytes.data();
      if (found.location && store_->read(key, {&found, 1}, {&bytes, 1})) {
        if (std::memcmp(bytes, &version, sizeof version) != 0) return 1;
      } else if (!found.location) {
        std::memcpy(bytes, &version, sizeof version);
        sched_yield();
        load(key, found.ticket, page);
      }
    }
    return 0;
  };
  const SharedArray<std::atomic<bool>> stop(1);
  const pid_t resizer = in_child([&] {
    Resize resize(*folder_, *store_);
    for (uint64_t round = 0; !stop[0]; ++round) {
      if (!resize.begin((1 + round % 3) * kWays)) return 1;
      while (resize.under_way()) resize.step();
      usleep(500);
    }
    return 0;
  });
  std::vector<pid_t> children;
  for (const uint32_t seed : {1, 2, 3}) children.push_back(in_child([&] { return work(seed); }));
  for (const pid_t child : children) EXPECT_EQ(exit_status(child), 0);
  stop[0] = true;
  EXPECT_EQ(exit_status(resizer), 0);
  EXPECT_GT(store_->counters().pages_written, 0U);
  EXPECT_EQ(store_->health().count(Fault::Read), 0U);
  EXPECT_EQ(store_->health().count(Fault::Checksum), 0U);
}

TEST(SharedMutexTest, OutlivesItsHolder) {
  const SharedArray<SharedMutex> mutex(1);
  mutex->reset();
  exit_status(in_child([&] {
    mutex->lock();
    return 0;
  }));
  mutex->lock();
  EXPECT_TRUE(mutex->abandoned());
  mutex->unlock();
}

TEST(WriteBudgetTest, AllowsABurstAndThenARate) {
  WriteBudget budget{};
  const auto spend_all = [&](std::chrono::seconds time) {
    int pages = 0;
    while (budget.spend(std::chrono::steady_clock::time_point(time))) ++pages;
    return pages;
  };
  EXPECT_EQ(spend_all(std::chrono::seconds(100)), WriteBudget::kBurstPages);
  EXPECT_EQ(spend_all(std::chrono::seconds(101)), WriteBudget::kPagesPerSecond);
  EXPECT_EQ(spend_all(std::chrono::seconds(999)), WriteBudget::kBurstPages);
}

TEST(SizingTest, TheDefaultIsBoundedByDiskAndMemory) {
  constexpr uint64_t kGigabyte = 1024 * kMegabyte;
  EXPECT_EQ(default_cache_pages(1000 * kGigabyte, 256 * kGigabyte) * kPageSize, 700 * kGigabyte);
  EXPECT_EQ(default_cache_pages(1000 * kGigabyte, kGigabyte) * kPageSize / kGigabyte, 14U);
}

}  // namespace
}  // namespace cistern::cache
