#pragma once

#include <atomic>
#include <cstdint>

namespace cistern {

// Numbers a process's clients, servers and listeners, from 1. Thread-safe.
class IdSource {
 public:
  std::uint64_t next() { return last_.fetch_add(1, std::memory_order_relaxed) + 1; }
  std::uint64_t last() const { return last_; }
  // Ids stay unique across a live upgrade.
  void continue_after(std::uint64_t last) { last_ = last; }

 private:
  std::atomic<std::uint64_t> last_{0};
};

}  // namespace cistern
