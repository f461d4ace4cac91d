#include "pooler/session/process_registry.h"

namespace cistern {

void ProcessRegistry::add(std::uint32_t pid, Process process) {
  Shard& shard = shards_[pid % shards_.size()];
  const std::lock_guard lock(shard.mutex);
  Entry& entry = shard.entries[pid];
  entry.process = ++entry.holders == 1 ? std::move(process) : Process{};
}

void ProcessRegistry::remove(std::uint32_t pid) {
  Shard& shard = shards_[pid % shards_.size()];
  const std::lock_guard lock(shard.mutex);
  const auto found = shard.entries.find(pid);
  if (found != shard.entries.end() && --found->second.holders == 0) shard.entries.erase(found);
}

bool ProcessRegistry::is_taken(std::uint32_t pid) const {
  const Shard& shard = shards_[pid % shards_.size()];
  const std::lock_guard lock(shard.mutex);
  return shard.entries.contains(pid);
}

std::optional<ProcessRegistry::Process> ProcessRegistry::find(std::uint32_t pid) const {
  const Shard& shard = shards_[pid % shards_.size()];
  const std::lock_guard lock(shard.mutex);
  const auto found = shard.entries.find(pid);
  if (found == shard.entries.end() || !found->second.process.user) return std::nullopt;
  return found->second.process;
}

}  // namespace cistern
