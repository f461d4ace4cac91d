// A program that imports copy_file_range, as some builds of PostgreSQL 18 do for file_copy_method.

#include <fcntl.h>
#include <gtest/gtest.h>
#include <unistd.h>

#include <filesystem>

#include "library.h"

namespace cistern::cache {
namespace {

constexpr off_t kPage = 8192;

class CopyFileRangeTest : public testing::Test {
 protected:
  static void SetUpTestSuite() {
    std::string directory = std::filesystem::temp_directory_path() / "cistern-hooked-XXXXXX";
    ASSERT_NE(mkdtemp(directory.data()), nullptr);
    std::filesystem::current_path(directory);
    std::filesystem::create_directories("base/5");
    attach_cache(directory.c_str());
  }

  static void TearDownTestSuite() { std::filesystem::remove_all(std::filesystem::current_path()); }

  // With a page full of each letter.
  static int create(const char* path, std::string_view letters) {
    const int fd = open(path, O_RDWR | O_CREAT | O_EXCL, 0600);
    for (size_t at = 0; at < letters.size(); ++at) {
      EXPECT_EQ(pwrite(fd, std::string(kPage, letters[at]).data(), kPage, at * kPage), kPage);
    }
    return fd;
  }

  static std::string letters_in(int fd) {
    std::string letters;
    std::string page(kPage, ' ');
    while (pread(fd, page.data(), kPage, letters.size() * kPage) == kPage) letters += page.back();
    return letters;
  }
};

TEST_F(CopyFileRangeTest, DropsThePagesThatItOverwrites) {
  const int from = create("base/5/100", "ab");
  const int to = create("base/5/200", "wxyz");
  const uint64_t before = cached_pages();
  ASSERT_GE(before, 6U);

  off_t from_offset = kPage;
  off_t to_offset = 3 * kPage;
  ASSERT_EQ(copy_file_range(from, &from_offset, to, &to_offset, kPage, 0), kPage);
  EXPECT_EQ(cached_pages(), before - 1);
  // The server gives no offsets.
  ASSERT_EQ(lseek(to, kPage, SEEK_SET), kPage);
  ASSERT_EQ(copy_file_range(from, nullptr, to, nullptr, kPage, 0), kPage);
  EXPECT_EQ(cached_pages(), before - 2);
  EXPECT_EQ(letters_in(to), "wayb");
}

TEST_F(CopyFileRangeTest, CopiesATemporaryTableOnStorage) {
  const int from = create("base/5/t3_300", "ab");
  const int to = create("base/5/t3_400", "");
  ASSERT_EQ(std::filesystem::file_size("base/5/t3_300"), 0U) << "it is on the cache disk";
  ASSERT_EQ(copy_file_range(from, nullptr, to, nullptr, 2 * kPage, 0), 2 * kPage);
  EXPECT_EQ(letters_in(from) + letters_in(to), "abab");
  EXPECT_EQ(std::filesystem::file_size("base/5/t3_300"), 2 * kPage);
}

}  // namespace
}  // namespace cistern::cache
