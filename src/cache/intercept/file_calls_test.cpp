#include "cache/intercept/file_calls.h"

#include <fcntl.h>
#include <unistd.h>

#include "cache/intercept/fake_host.h"
#include "cache/store/test_support.h"

namespace cistern::cache {
namespace {

class FileCallsTest : public StoreFixture {
 protected:
  static constexpr const char* kPath = "base/5/16384";
  static constexpr const char* kTempPath = "base/5/t3_16400";

  void SetUp() override {
    StoreFixture::SetUp();
    std::filesystem::current_path(directory_);
    std::filesystem::create_directories("base/5");
    temp_.emplace(*folder_, temp_counters_, store_->health(), host_);
    calls_ = std::make_unique<FileCalls>(Tier{*store_, host_, Layout("PG_15_1")}, *temp_);
    fd_ = create(kPath);
    for (int block = 0; block < 4; ++block) write(fd_, block, 10 + block);
    ASSERT_EQ(store_->index().used(), 4U);
  }

  void TearDown() override {
    EXPECT_EQ(store_->health().count(Fault::Stale), 0U);
    std::filesystem::current_path(start_);
    StoreFixture::TearDown();
  }

  int create(const char* path) { return calls_->open(path, O_RDWR | O_CREAT | O_EXCL, 0600); }

  void write(int fd, int block, int value) {
    Page page = page_of(value);
    const iovec part{&page, kPageSize};
    ASSERT_EQ(calls_->pwritev(fd, {&part, 1}, block * kPageSize), kPageSize);
    store_->drain(kAmpleTime);
  }

  // The page's last byte, or -1 past the end of the file.
  int read(int fd, int block) {
    Page page;
    const iovec part{&page, kPageSize};
    const ssize_t done = calls_->preadv(fd, {&part, 1}, block * kPageSize);
    store_->drain(kAmpleTime);
    return done == kPageSize ? static_cast<int>(page.bytes.back()) : -1;
  }

  std::filesystem::path start_ = std::filesystem::current_path();
  FakeHost host_;
  TempSpace::Counters temp_counters_{};
  std::optional<TempSpace> temp_;
  std::unique_ptr<FileCalls> calls_;
  int fd_ = -1;
};

TEST_F(FileCallsTest, WritesGoThroughAndReadsHit) {
  write(fd_, 1, 99);
  std::array<Page, 3> pages;
  const std::array parts = {iovec{&pages[2], kPageSize}, iovec{pages.data(), 2 * kPageSize}};
  ASSERT_EQ(calls_->preadv(fd_, parts, 0), 3 * kPageSize);
  EXPECT_EQ(pages[2].bytes, page_of(10).bytes);
  EXPECT_EQ(pages[0].bytes, page_of(99).bytes);
  EXPECT_EQ(pages[1].bytes, page_of(12).bytes);
  EXPECT_EQ(host_.total.tier_hits, 3U);
}

TEST_F(FileCallsTest, APageThatChangesDuringItsWriteIsCachedAsStored) {
  Page page = page_of(1);
  host_.after_io = [&] { page = page_of(2); };
  const iovec part{&page, kPageSize};
  calls_->pwritev(fd_, {&part, 1}, 0);
  store_->drain(kAmpleTime);
  EXPECT_EQ(cached({kTable, 0}), 1);
}

TEST_F(FileCallsTest, AReadThatATruncationOvertookIsNotAdmitted) {
  store_->index().clear();
  host_.after_io = [&] { calls_->ftruncate(fd_, 0); };
  EXPECT_EQ(read(fd_, 2), 12);
  EXPECT_EQ(read(fd_, 2), -1);
}

TEST_F(FileCallsTest, AFailedWriteIsNotCached) {
  const int read_only = calls_->open(kPath, O_RDONLY, 0);
  Page page = page_of(1);
  const iovec part{&page, kPageSize};
  EXPECT_EQ(calls_->pwritev(read_only, {&part, 1}, 0), -1);
  EXPECT_EQ(errno, EBADF);
  store_->drain(kAmpleTime);
  EXPECT_EQ(read(fd_, 0), 10);
}

TEST_F(FileCallsTest, ReadOnlyDescriptorsSeeStorage) {
  EXPECT_EQ(read(calls_->open(kPath, O_RDONLY, 0), 0), 10);
  EXPECT_EQ(host_.total, Usage{});
}

TEST_F(FileCallsTest, TheOsCacheIsAskedFirst) {
  host_.verify = false;
  EXPECT_EQ(read(fd_, 0), 10);
  EXPECT_EQ(host_.total.os_cache_reads, 1U);
  EXPECT_EQ(host_.total.tier_hits, 0U);
}

TEST_F(FileCallsTest, AFileInMemoryIsCountedInFullAndLetsTheFillerSleep) {
  host_.verify = false;
  auto& streak = store_->demand().memory_streak({kTable, 0});
  streak = MemoryStreak::kLongEnough;
  for (uint64_t reads = 1; reads <= 100; ++reads) {
    read(fd_, 0);
    EXPECT_EQ(host_.statement.storage_reads, reads);
    EXPECT_GE(host_.total.storage_reads + 32, reads);
  }
  calls_->report_reads();
  EXPECT_EQ(host_.total, host_.statement);

  streak = MemoryStreak::kLongEnough;
  host_.wakes = 0;
  write(fd_, 0, 7);
  EXPECT_EQ(cached({kTable, 0}), 7);
  EXPECT_EQ(host_.wakes, 0);
  read(fd_, 0);
  calls_->close(fd_);
  EXPECT_EQ(host_.total.storage_reads, 101U);
}

TEST_F(FileCallsTest, AFileThatIsUsuallyInMemoryIsStillAskedAbout) {
  host_.verify = false;
  auto& streak = store_->demand().memory_streak({kTable, 0});
  for (int reads = 0; reads < 100; ++reads) ASSERT_EQ(read(fd_, 0), 10);
  EXPECT_EQ(streak, 100);
  EXPECT_LT(host_.total.os_cache_reads, 100U);
  EXPECT_EQ(read(fd_, 100), -1);  // The OS has no such page.
  EXPECT_EQ(streak, 0);
  EXPECT_EQ(host_.total.os_cache_reads, 100U);
}

TEST_F(FileCallsTest, APresumptionIsCheckedWithin33Reads) {
  host_.verify = false;
  auto& streak = store_->demand().memory_streak({kTable, 0});
  streak = MemoryStreak::kLongEnough;
  read(fd_, 0);
  for (int reads = 0; reads < 33; ++reads) read(fd_, 100);
  EXPECT_EQ(streak, 0);
}

TEST_F(FileCallsTest, EveryPageOfAScanReachesTheCurve) {
  for (int block = 4; block < 100; ++block) write(fd_, block, block);
  for (int block = 0; block < 100; ++block) {
    if (block != 50) read(fd_, block);
  }
  calls_->close(fd_);
  EXPECT_EQ(store_->demand().curve().points().reads, 99U);
}

TEST_F(FileCallsTest, AScanThatIsReadAheadSeesWritesInFrontOfIt) {
  for (int block = 0; block < 700; ++block) write(fd_, block, block % 100);
  for (int block = 0; block < 700; ++block) {
    ASSERT_EQ(read(fd_, block), block >= 50 && block % 7 == 1 ? 200 : block % 100) << block;
    if (block % 7 == 0 && block + 50 < 700) write(fd_, block + 50, 200);
  }
  EXPECT_EQ(host_.total.tier_hits, 700U);
}

TEST_F(FileCallsTest, RewritesOfAPageInMemoryAreRationedAndNeverStale) {
  host_.verify = false;
  // Under load the budget can be earned back between two calls, so this may take a few tries.
  for (int value = 20; store_->index().used() == 4 && value < 200; ++value) {
    while (store_->can_spare_write()) {
    }
    write(fd_, 0, value);
    EXPECT_EQ(cached({kTable, 0}).value_or(value), value);
  }
  EXPECT_EQ(store_->index().used(), 3U);
}

TEST_F(FileCallsTest, BothWaysOfAskingTheOsAgree) {
  OsCache os_cache;
  for (const auto& [block, resident] : {std::pair{1, true}, {100, false}}) {
    EXPECT_EQ(os_cache.ask_mincore(fd_, block * kPageSize, kPageSize), resident);
    EXPECT_NE(OsCache::ask_cachestat(fd_, block * kPageSize, kPageSize), !resident);
  }
}

TEST_F(FileCallsTest, EveryWayOfShorteningAFileDropsWhatIsCutOff) {
  ASSERT_EQ(calls_->ftruncate(fd_, 3 * kPageSize + 1), 0);
  EXPECT_EQ(store_->index().used(), 3U);
  ASSERT_EQ(calls_->truncate(kPath, 2 * kPageSize), 0);
  EXPECT_EQ(store_->index().used(), 2U);
  calls_->close(calls_->open(kPath, O_RDWR | O_TRUNC, 0));
  EXPECT_EQ(store_->index().used(), 0U);
}

TEST_F(FileCallsTest, EveryOtherWayOfWritingDropsWhatItTouches) {
  Page page = page_of(7);
  ASSERT_EQ(calls_->write(fd_, &page, kPageSize), kPageSize);
  EXPECT_EQ(read(fd_, 0), 7);

  const iovec one_byte{&page, 1};
  ASSERT_EQ(calls_->pwritev(fd_, {&one_byte, 1}, 2 * kPageSize - 1), 1);
  EXPECT_EQ(read(fd_, 1), 7);

  off_t from = 0;
  off_t to = 2 * kPageSize;
  ASSERT_EQ(calls_->copy_file_range(fd_, &from, fd_, &to, kPageSize, 0), kPageSize);
  EXPECT_EQ(read(fd_, 2), 7);
  EXPECT_EQ(cached({kTable, 3}), 13);
}

TEST_F(FileCallsTest, RenamingDropsBothFiles) {
  write(create("base/5/16390"), 0, 50);
  ASSERT_EQ(calls_->rename("base/5/16390", kPath), 0);
  EXPECT_EQ(store_->index().used(), 0U);
  EXPECT_EQ(read(calls_->open(kPath, O_RDWR, 0), 0), 50);
}

TEST_F(FileCallsTest, ADescriptorOfARemovedFileDoesNotSpeakForItsSuccessor) {
  ASSERT_EQ(calls_->unlink(kPath), 0);
  const int successor = create(kPath);
  write(successor, 3, 70);
  EXPECT_EQ(read(fd_, 0), 10);
  EXPECT_EQ(read(fd_, 3), 13);
  write(fd_, 1, 80);
  EXPECT_EQ(read(successor, 0), 0);
  EXPECT_EQ(read(successor, 1), 0);
  EXPECT_EQ(read(successor, 3), 70);
}

TEST_F(FileCallsTest, AClosedDescriptorsNumberStartsAfresh) {
  calls_->close(fd_);
  ASSERT_EQ(::open("other", O_RDWR | O_CREAT, 0600), fd_);
  write(fd_, 0, 1);
  EXPECT_EQ(cached({kTable, 0}), 10);
}

TEST_F(FileCallsTest, AsynchronousReadsAreKeptBackWhenTheCacheGains) {
  EXPECT_TRUE(calls_->divert_read(fd_, 0, kPageSize, AsyncReader::Kernel));
  store_->index().clear();
  for (const bool second : {false, true}) {
    EXPECT_FALSE(calls_->divert_read(fd_, 0, kPageSize, AsyncReader::Worker));
    EXPECT_EQ(calls_->divert_read(fd_, 0, kPageSize, AsyncReader::Kernel), second);
  }
  EXPECT_EQ(host_.total.storage_reads, 3U);
}

TEST_F(FileCallsTest, WorkersGetScatteredHitsButNotAScan) {
  EXPECT_FALSE(calls_->divert_read(fd_, 2 * kPageSize, kPageSize, AsyncReader::Worker));
  EXPECT_EQ(host_.total, Usage{.tier_hits = 1});
  for (int block = 4; block < 16; ++block) write(fd_, block, block);
  EXPECT_TRUE(calls_->divert_read(fd_, 0, 16 * kPageSize, AsyncReader::Worker));
}

TEST_F(FileCallsTest, ATemporaryFileMovesToStorageAtTheLimit) {
  const int fd = create(kTempPath);
  for (int block = 0; block < 4; ++block) write(fd, block, block);
  struct stat status{};
  ASSERT_EQ(calls_->stat(kTempPath, &status), 0);
  EXPECT_EQ(status.st_size, 4 * kPageSize);
  EXPECT_EQ(std::filesystem::file_size(kTempPath), 0U);
  EXPECT_EQ(temp_counters_.used, 4 * kPageSize);

  write(fd, 4, 4);
  EXPECT_EQ(std::filesystem::file_size(kTempPath), 5 * kPageSize);
  EXPECT_EQ(temp_counters_.used, 0);
  const int reopened = calls_->open(kTempPath, O_RDWR, 0);
  for (int block = 0; block < 5; ++block) EXPECT_EQ(read(reopened, block), block);
}

TEST_F(FileCallsTest, ATemporaryFileStaysOffADiskThatKeepsAnotherWaiting) {
  store_->health().begin_wait(Clock::now() - 2 * Health::kPatience);
  write(create(kTempPath), 0, 1);
  EXPECT_EQ(std::filesystem::file_size(kTempPath), kPageSize);
  EXPECT_EQ(store_->health().suspension(), Suspension::Hung);
}

TEST_F(FileCallsTest, ATemporaryFileReleasesItsSpace) {
  const int fd = create(kTempPath);
  ASSERT_EQ(calls_->posix_fallocate(fd, 0, 3 * kPageSize), 0);
  calls_->close(fd);
  EXPECT_EQ(temp_counters_.used, 3 * kPageSize);
  ASSERT_EQ(calls_->truncate(kTempPath, kPageSize), 0);
  EXPECT_EQ(temp_counters_.used, kPageSize);
  ASSERT_EQ(calls_->unlink(kTempPath), 0);
  EXPECT_EQ(temp_counters_.used, 0);
}

TEST_F(FileCallsTest, LaterSegmentsOfATemporaryTableGetTwinsToo) {
  constexpr const char* kSecondSegment = "base/5/t3_16400.1";
  const int fd = calls_->open(kSecondSegment, O_RDWR | O_CREAT, 0600);
  write(fd, 0, 7);
  EXPECT_EQ(temp_counters_.used, kPageSize);
  EXPECT_EQ(std::filesystem::file_size(kSecondSegment), 0U);

  // Once it has moved to storage, the same flags must not hide it behind an empty twin.
  write(fd, 4, 8);
  calls_->close(fd);
  EXPECT_EQ(read(calls_->open(kSecondSegment, O_RDWR | O_CREAT, 0600), 0), 7);
  EXPECT_EQ(temp_counters_.used, 0);
}

TEST_F(FileCallsTest, ALostTwinIsAnErrorAndNotAnEmptyFile) {
  write(create(kTempPath), 0, 1);
  temp_->clear();
  EXPECT_EQ(calls_->open(kTempPath, O_RDWR, 0), -1);
  EXPECT_EQ(errno, EIO);
}

TEST(ScanDetectorTest, OnlyADenseScanIsReadAhead) {
  ScanDetector detector;
  for (uint32_t block = 1000; block < 2000; block += 10) detector.note(block, 1);
  EXPECT_EQ(detector.reach(), 0U);
  for (uint32_t block = 2000; block < 3000; ++block) detector.note(block, 1);
  EXPECT_GE(detector.reach(), 4 * Disk::kLongestFetch);
}

TEST(ScanDetectorTest, ARunWithSmallSkipsIsAScan) {
  ScanDetector detector;
  for (uint32_t block = 1000; block < 1021; block += 3) {
    EXPECT_EQ(detector.note(block, 1), Access::Random);
  }
  EXPECT_EQ(detector.note(1021, 1), Access::Scan);
  EXPECT_EQ(detector.note(500, 1), Access::Random);
  EXPECT_EQ(detector.note(9000, 16), Access::Scan);
}

}  // namespace
}  // namespace cistern::cache
