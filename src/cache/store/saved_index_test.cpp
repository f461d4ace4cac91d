#include "cache/store/saved_index.h"

#include <fstream>
#include <map>

#include "cache/store/resize.h"
#include "cache/store/test_support.h"

namespace cistern::cache {
namespace {

class SavedIndexTest : public StoreFixture {
 protected:
  void save() {
    offer({kTable, 1}, 11);
    offer({kOtherTable, 1}, 22);
    ASSERT_TRUE(save_index(*folder_, *store_, cluster_));
  }

  LoadOutcome restart(uint64_t pages = kPages) {
    reopen(pages);
    return load_index(*folder_, *store_, cluster_).value();
  }

  void expect_empty(const LoadOutcome& outcome, std::string_view reason) {
    EXPECT_TRUE(outcome.discarded_because.contains(reason)) << outcome.discarded_because;
    EXPECT_FALSE(probe({kTable, 1}).location);
  }

  std::map<Segment, std::optional<FileStamp>> files_ = {{{kTable, 0}, FileStamp{1, 8192, 5, 6}},
                                                        {{kOtherTable, 0}, FileStamp{2, 8192}}};
  ClusterState cluster_{1, 2, true, [this](const Segment& segment) { return files_[segment]; }};
};

TEST_F(SavedIndexTest, IsUsedOnce) {
  save();
  EXPECT_EQ(restart().discarded_because, "");
  EXPECT_EQ(cached({kTable, 1}), 11);
  EXPECT_EQ(store_->index().used(), 2U);
  expect_empty(restart(), "no index");
}

TEST_F(SavedIndexTest, NeedsTheSameControlFile) {
  save();
  ++cluster_.control_hash;
  expect_empty(restart(), "pg_control");
}

TEST_F(SavedIndexTest, OutlivesARebootOnlyAfterACleanStop) {
  save();
  ++cluster_.boot_hash;
  EXPECT_EQ(restart().discarded_because, "");
  cluster_.shut_down = false;
  save();
  EXPECT_EQ(restart().discarded_because, "");
  save();
  ++cluster_.boot_hash;
  expect_empty(restart(), "restarted");
}

TEST_F(SavedIndexTest, NeedsTheSameFileOfPages) {
  save();
  std::filesystem::remove(folder_->path_of("pages"));
  expect_empty(restart(), "file of pages");
  save();
  expect_empty(restart(2 * kPages), "file of pages");
}

TEST_F(SavedIndexTest, DropsOnlyTheFilesThatChanged) {
  const FileStamp original{1, 8192, 5, 6};
  for (const std::optional<FileStamp>& changed : std::initializer_list<std::optional<FileStamp>>{
           {{9, 8192, 5, 6}}, {{1, 0, 5, 6}}, {{1, 8192, 9, 6}}, {{1, 8192, 5, 9}}, {}}) {
    files_[{kTable, 0}] = original;
    save();
    files_[{kTable, 0}] = changed;
    EXPECT_EQ(restart().changed_files, 1U);
    EXPECT_EQ(cached({kTable, 1}), std::nullopt);
    EXPECT_EQ(cached({kOtherTable, 1}), 22);
  }
}

TEST_F(SavedIndexTest, AnyChangedByteDiscardsIt) {
  const std::string path = folder_->path_of("index");
  for (const int offset : {0, 8, 12, 16, 24, 32, 40, 47, 48, 56, 20000, -1}) {
    save();
    const auto from = offset < 0 ? std::ios::end : std::ios::beg;
    const int byte = std::ifstream(path).seekg(offset, from).get();
    std::fstream(path).seekp(offset, from).put(static_cast<char>(~byte));
    EXPECT_NE(restart().discarded_because, "") << "at " << offset;
    EXPECT_FALSE(probe({kTable, 1}).location);
  }
}

// Release 0.1.0 wrote these files, with a capacity of 384 and 100 pages of each table.
TEST_F(SavedIndexTest, TheFilesOfTheFirstReleaseOpenWarmAndCanBeResized) {
  for (const std::string name : {"pages", "index"}) {
    std::filesystem::copy_file(CISTERN_RELEASED_FILES "/cistern_cache/" + name,
                               folder_->path_of(name),
                               std::filesystem::copy_options::overwrite_existing);
  }
  cluster_.stamp = [](const Segment&) { return FileStamp{1, 2, 3, 4}; };
  EXPECT_EQ(restart(Store::existing_capacity(*folder_)).discarded_because, "");
  const auto expect_all_pages = [&] {
    for (const Fork& fork : {kTable, kOtherTable}) {
      for (uint32_t block = 0; block < 100; ++block) {
        ASSERT_EQ(cached({fork, block}), block + fork.relation % 100);
      }
    }
  };
  expect_all_pages();

  Resize resize(*folder_, *store_);
  ASSERT_TRUE(resize.begin(kPages));
  while (resize.under_way()) resize.step();
  ASSERT_TRUE(save_index(*folder_, *store_, cluster_));
  EXPECT_EQ(restart().discarded_because, "");
  expect_all_pages();
}

TEST(BootHash, StaysTheSameWithinABoot) { EXPECT_EQ(current_boot_hash(), current_boot_hash()); }

}  // namespace
}  // namespace cistern::cache
