#pragma once

#include <absl/container/flat_hash_map.h>

#include <array>
#include <cstdint>
#include <memory>
#include <mutex>
#include <optional>
#include <string>

namespace cistern {

// Finds a client by the process id that it was given at login. Thread-safe.
class ProcessRegistry {
 public:
  struct Process {
    std::uint64_t key_index = 0;  // see CancelKey
    std::uint64_t cluster = 0;    // the same for clients whose databases have the same hosts
    std::shared_ptr<const std::string> user;
    std::uint16_t worker = 0;
  };

  // An id that two clients have finds neither, as either may be a bystander.
  void add(std::uint32_t pid, Process process);
  void remove(std::uint32_t pid);
  bool is_taken(std::uint32_t pid) const;
  std::optional<Process> find(std::uint32_t pid) const;

 private:
  struct Entry {
    [[no_unique_address]] Process process;  // with no user, once two clients have had the id
    int holders = 0;
  };
  struct alignas(64) Shard {
    mutable std::mutex mutex;
    absl::flat_hash_map<std::uint32_t, Entry> entries;
  };
  std::array<Shard, 16> shards_;
};

}  // namespace cistern
