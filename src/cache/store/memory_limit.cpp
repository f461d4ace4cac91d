#include "cache/store/memory_limit.h"

#include <algorithm>
#include <fstream>
#include <limits>

#include "cache/store/system.h"

namespace cistern::cache {
namespace {

// A container may see its own cgroup at the mount point and yet be told its full path, so levels
// that are missing are passed over. So is "max".
uint64_t lowest_limit(const std::filesystem::path& mount, std::filesystem::path group,
                      const char* file) {
  uint64_t lowest = std::numeric_limits<uint64_t>::max();
  for (group = group.relative_path();; group = group.parent_path()) {
    if (uint64_t limit = 0; std::ifstream(mount / group / file) >> limit) {
      lowest = std::min(lowest, limit);
    }
    if (group.empty()) return lowest;
  }
}

}  // namespace

uint64_t memory_limit(const std::filesystem::path& root) {
  const auto mounts = root / "sys/fs/cgroup";
  uint64_t limit = physical_memory();
  // Each line is "NUMBER:CONTROLLERS:PATH". Version 2 names no controllers.
  std::ifstream lines(root / "proc/self/cgroup");
  std::string number;
  std::string controllers;
  std::string group;
  while (getline(lines, number, ':') && getline(lines, controllers, ':') && getline(lines, group)) {
    if (controllers.empty()) {
      limit = std::min({limit, lowest_limit(mounts, group, "memory.max"),
                        lowest_limit(mounts, group, "memory.high")});
    } else if (("," + controllers + ",").contains(",memory,")) {
      limit = std::min(limit, lowest_limit(mounts / "memory", group, "memory.limit_in_bytes"));
    }
  }
  return limit;
}

}  // namespace cistern::cache
