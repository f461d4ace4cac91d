#include "pooler/process/resources.h"

#include <gmock/gmock.h>
#include <sched.h>
#include <sys/resource.h>

#include "pooler/config/scratch_folder.h"

namespace cistern {
namespace {

class Resources : public testing::Test {
 protected:
  ScratchFolder folder_;
};

TEST_F(Resources, TakesTheTightestV2QuotaAboveUs) {
  folder_.write("proc/self/mountinfo", "30 24 0:26 / /cg rw shared:4 - cgroup2 cgroup2 rw\n");
  folder_.write("proc/self/cgroup", "0::/slice/service\n");
  folder_.write("cg/slice/service/cpu.max", "max 100000\n");
  EXPECT_EQ(cgroup_cpu_quota(folder_.path()), std::nullopt);
  folder_.write("cg/slice/cpu.max", "250000 100000\n");
  folder_.write("cg/cpu.max", "800000 100000\n");
  EXPECT_EQ(cgroup_cpu_quota(folder_.path()), 3);
}

TEST_F(Resources, ReadsAV1QuotaInsideAContainer) {
  folder_.write("proc/self/mountinfo",
                "31 24 0:27 /docker/a /cg/set ro - cgroup cgroup rw,cpuset\n"
                "32 24 0:28 /docker/a /cg/cpu ro - cgroup cgroup rw,cpu,cpuacct\n");
  folder_.write("proc/self/cgroup", "5:cpuset:/other\n4:cpu,cpuacct:/docker/a\n");
  folder_.write("cg/cpu/cpu.cfs_period_us", "100000\n");
  folder_.write("cg/cpu/cpu.cfs_quota_us", "-1\n");
  EXPECT_EQ(cgroup_cpu_quota(folder_.path()), std::nullopt);
  folder_.write("cg/cpu/cpu.cfs_quota_us", "200000\n");
  EXPECT_EQ(cgroup_cpu_quota(folder_.path()), 2);
}

TEST_F(Resources, TakesTheTightestMemoryLimit) {
  folder_.write("proc/self/mountinfo", "30 24 0:26 / /cg rw - cgroup2 cgroup2 rw\n");
  folder_.write("proc/self/cgroup", "0::/slice/service\n");
  folder_.write("cg/slice/service/memory.max", "max\n");
  EXPECT_EQ(cgroup_memory_limit(folder_.path()), std::nullopt);
  folder_.write("cg/slice/memory.max", "536870912\n");
  folder_.write("cg/memory.max", "8589934592\n");
  EXPECT_EQ(cgroup_memory_limit(folder_.path()), 512U << 20);
}

TEST_F(Resources, CountsOnlyTheCpusThatWeMayUse) {
  const auto pinned = [] {
    cpu_set_t one{};
    CPU_SET(sched_getcpu(), &one);
    sched_setaffinity(0, sizeof one, &one);
    return available_cpus();
  };
  EXPECT_EXIT(_exit(pinned()), testing::ExitedWithCode(1), "");
}

TEST_F(Resources, RaisesTheFileLimitToItsCeiling) {
  const auto lowered = [] {
    const rlimit limit{64, 200};
    setrlimit(RLIMIT_NOFILE, &limit);
    return static_cast<int>(raise_file_limit());
  };
  EXPECT_EXIT(_exit(lowered()), testing::ExitedWithCode(200), "");
}

}  // namespace
}  // namespace cistern
