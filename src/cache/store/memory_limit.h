// How much memory the server may use.
#pragma once

#include <cstdint>
#include <filesystem>

namespace cistern::cache {

// The machine's memory, or the lowest limit of this process's cgroup and those above it. /proc and
// /sys are looked for under `root`.
uint64_t memory_limit(const std::filesystem::path& root = "/");

}  // namespace cistern::cache
