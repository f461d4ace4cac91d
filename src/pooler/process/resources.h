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

// The bytes that this process may use: the least of the machine's memory, its cgroup's limit, and
// its own limits on data and address space.
std::uint64_t available_memory();

// The tightest memory limit on our cgroup or its ancestors, found as the CPU quota is.
std::optional<std::uint64_t> cgroup_memory_limit(const std::string& root = "");

}  // namespace cistern
