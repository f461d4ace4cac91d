#include "pooler/process/resources.h"

#include <sched.h>
#include <sys/resource.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <fstream>
#include <vector>

#include "pooler/config/text.h"

namespace cistern {
namespace {

std::vector<std::string> lines_in(const std::string& path) {
  std::ifstream file(path);
  std::vector<std::string> lines;
  for (std::string line; std::getline(file, line);) lines.push_back(line);
  return lines;
}

bool lists(std::string_view controllers, std::string_view controller) {
  return std::ranges::count(text::split(controllers, ','), controller) > 0;
}

// Lines of /proc/self/cgroup read ID:CONTROLLERS:PATH, with no controllers for v2.
std::optional<std::string> own_cgroup(const std::string& root, std::string_view controller,
                                      bool v2) {
  for (const std::string& line : lines_in(root + "/proc/self/cgroup")) {
    const std::vector<std::string_view> fields = text::split(line, ':');
    if (fields.size() < 3 || !(v2 ? fields[1].empty() : lists(fields[1], controller))) continue;
    return line.substr(fields[0].size() + fields[1].size() + 2);
  }
  return std::nullopt;
}

// No limit is written "max" in v2, which fails to read as a number, and -1 in v1.
std::optional<int> quota_in(const std::string& folder, bool v2) {
  std::int64_t quota = 0;
  std::int64_t period = 0;
  if (v2) {
    std::ifstream(folder + "/cpu.max") >> quota >> period;
  } else {
    std::ifstream(folder + "/cpu.cfs_quota_us") >> quota;
    std::ifstream(folder + "/cpu.cfs_period_us") >> period;
  }
  if (quota <= 0 || period <= 0) return std::nullopt;
  return static_cast<int>(std::min<std::int64_t>((quota - 1) / period + 1, 1 << 20));
}

std::optional<std::uint64_t> memory_in(const std::string& folder, bool v2) {
  std::uint64_t bytes = 0;
  std::ifstream(folder + (v2 ? "/memory.max" : "/memory.limit_in_bytes")) >> bytes;
  return bytes > 0 ? std::optional(bytes) : std::nullopt;
}

// Where `cgroup` lies under a mount of the subtree `mounted`: "" or "/a/b". A container may see
// only its own part of the tree, and then the mount itself is the best that we have.
std::string below_mount(const std::string& cgroup, std::string_view mounted) {
  if (mounted == "/") mounted = "";
  if (!cgroup.starts_with(mounted) || cgroup.contains("/..")) return {};
  std::string rest = cgroup.substr(mounted.size());
  return rest.starts_with('/') ? rest : "";
}

// The least that `read` finds in the folders of our cgroup and its ancestors.
template <typename Limit>
std::optional<Limit> tightest_limit(const std::string& root, std::string_view controller,
                                    std::optional<Limit> (*read)(const std::string&, bool v2)) {
  std::optional<Limit> tightest;
  for (const std::string& line : lines_in(root + "/proc/self/mountinfo")) {
    // ID PARENT DEVICE SUBTREE MOUNT_POINT OPTIONS [TAGS...] - TYPE SOURCE SUPER_OPTIONS
    const std::vector<std::string_view> fields = text::split(line, ' ');
    if (fields.size() < 10) continue;
    const std::string_view type = fields[fields.size() - 3];
    const bool v2 = type == "cgroup2";
    if (!v2 && !(type == "cgroup" && lists(fields.back(), controller))) continue;
    const std::optional<std::string> cgroup = own_cgroup(root, controller, v2);
    if (!cgroup) continue;

    const std::string mount = root + std::string(fields[4]);
    for (std::string path = below_mount(*cgroup, fields[3]);; path.resize(path.rfind('/'))) {
      if (const std::optional<Limit> limit = read(mount + path, v2)) {
        tightest = std::min(*limit, tightest.value_or(*limit));
      }
      if (path.empty()) break;
    }
  }
  return tightest;
}

int affinity_cpus() {
  std::array<cpu_set_t, 8> sets{};  // room for the kernel's largest mask, 8,192 CPUs
  if (sched_getaffinity(0, sizeof sets, sets.data()) != 0) return 1;
  return CPU_COUNT_S(sizeof sets, sets.data());
}

}  // namespace

std::uint64_t raise_file_limit() {
  rlimit limit{};
  getrlimit(RLIMIT_NOFILE, &limit);
  const rlimit raised{limit.rlim_max, limit.rlim_max};
  return setrlimit(RLIMIT_NOFILE, &raised) == 0 ? raised.rlim_cur : limit.rlim_cur;
}

int available_cpus() {
  const int cpus = affinity_cpus();
  return std::min(cpus, cgroup_cpu_quota().value_or(cpus));
}

std::optional<int> cgroup_cpu_quota(const std::string& root) {
  return tightest_limit(root, "cpu", quota_in);
}

std::uint64_t available_memory() {
  std::uint64_t bytes = static_cast<std::uint64_t>(sysconf(_SC_PHYS_PAGES)) * getpagesize();
  for (const auto resource : {RLIMIT_DATA, RLIMIT_AS}) {
    if (rlimit limit{}; getrlimit(resource, &limit) == 0)
      bytes = std::min<std::uint64_t>(bytes, limit.rlim_cur);
  }
  return std::min(bytes, cgroup_memory_limit().value_or(bytes));
}

std::optional<std::uint64_t> cgroup_memory_limit(const std::string& root) {
  return tightest_limit(root, "memory", memory_in);
}

}  // namespace cistern
