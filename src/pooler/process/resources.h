#pragma once

#include <cstdint>
#include <optional>
#include <string>

namespace cistern {

// Raises the limit on open descriptors to its hard limit, and returns the limit now in force.
std::uint64_t raise_file_limit();

// How many threads can run at once, by CPU affinity and cgroup quota. At least 1.
int available_cpus();

// The tightest CPU quota on our cgroup (v1 or v2) or its ancestors, rounded up to whole CPUs.
// /proc and the cgroup mounts are looked for under `root`.
std::optional<int> cgroup_cpu_quota(const std::string& root = "");

}  // namespace cistern
