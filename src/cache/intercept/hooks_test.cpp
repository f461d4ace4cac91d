#include "cache/intercept/hooks.h"

#include <gtest/gtest.h>
#include <unistd.h>

namespace cistern::cache {
namespace {

Result<void> check_with(std::string_view extra, IoUring io_uring = IoUring::Unknown) {
  std::vector<Import> imports = {{extra, nullptr}};
  for (const char* name : {"open64", "close", "pread", "pwrite", "ftruncate", "unlink"}) {
    imports.push_back({name, nullptr});
  }
  return check_imports(imports, io_uring);
}

TEST(HooksTest, RefusesAServerThatCouldWriteUnseen) {
  EXPECT_TRUE(check_with("pwritev"));
  for (const char* name : {"pwritev2", "fallocate64", "openat", "io_uring_submit"}) {
    const auto checked = check_with(name);
    ASSERT_FALSE(checked);
    EXPECT_TRUE(checked.error().contains(name));
  }
  EXPECT_TRUE(check_with("io_uring_submit", IoUring::OnlyReads));
}

TEST(HooksTest, RefusesAServerWithNothingToRebind) {
  EXPECT_FALSE(check_imports({}, IoUring::Unknown));
}

TEST(ImportsTest, RebindsTheExecutablesCalls) {
  ASSERT_NE(getppid(), -7);
  pid_t (*replacement)() = [] { return -7; };
  std::vector<std::pair<Import, void*>> originals;
  for (const Import& import : executable_imports()) {
    if (import.name != "getppid") continue;
    originals.emplace_back(import, *import.address);
    ASSERT_TRUE(rebind(import, reinterpret_cast<void*>(replacement)));
  }
  EXPECT_EQ(getppid(), -7);
  for (const auto& [import, original] : originals) ASSERT_TRUE(rebind(import, original));
  EXPECT_NE(getppid(), -7);
}

}  // namespace
}  // namespace cistern::cache
