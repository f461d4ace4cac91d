#include "cache/store/memory_limit.h"

#include <fstream>

#include "cache/store/test_support.h"

namespace cistern::cache {
namespace {

class MemoryLimitTest : public StoreFixture {
 protected:
  void put(const std::string& name, const char* text) {
    const auto path = std::filesystem::path(directory_) / name;
    std::filesystem::create_directories(path.parent_path());
    std::ofstream(path) << text << '\n';
  }
};

TEST_F(MemoryLimitTest, IsTheMachinesMemoryWithoutOne) {
  EXPECT_EQ(memory_limit(directory_), physical_memory());
  put("proc/self/cgroup", "0::/");
  put("sys/fs/cgroup/memory.max", "max");
  EXPECT_EQ(memory_limit(directory_), physical_memory());
}

TEST_F(MemoryLimitTest, IsTheLowestOnTheWayUp) {
  put("proc/self/cgroup", "0::/pods/a:b/server");
  put("sys/fs/cgroup/pods/a:b/server/memory.max", "max");
  put("sys/fs/cgroup/pods/a:b/memory.max", "300000000");
  put("sys/fs/cgroup/pods/other/memory.max", "1000");
  EXPECT_EQ(memory_limit(directory_), 300000000U);
  put("sys/fs/cgroup/pods/memory.high", "200000000");
  EXPECT_EQ(memory_limit(directory_), 200000000U);
}

TEST_F(MemoryLimitTest, IsFoundInAContainerOfVersionOne) {
  put("proc/self/cgroup", "5:cpu,cpuacct:/docker/1f\n4:memory:/docker/1f\n0::/");
  put("sys/fs/cgroup/memory/memory.limit_in_bytes", "9223372036854771712");
  EXPECT_EQ(memory_limit(directory_), physical_memory());
  put("sys/fs/cgroup/memory/memory.limit_in_bytes", "100000000");
  EXPECT_EQ(memory_limit(directory_), 100000000U);
}

}  // namespace
}  // namespace cistern::cache
