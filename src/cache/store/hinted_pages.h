// The pages that storage is fetching because the server has hinted that it will read them.
#pragma once

#include <array>
#include <atomic>

#include "cache/store/key.h"

namespace cistern::cache {

// From the hint on, the OS says that it has such a page, though storage has yet to supply it.
// Lives in zeroed shared memory, since one parallel worker reads what another has hinted at.
// Approximate: a hint can displace another.
class HintedPages {
 public:
  void add(const PageKey& key) { entry_of(key).store(hash(key), std::memory_order_relaxed); }

  // Whether the page has been added since it was last taken.
  bool take(const PageKey& key) {
    std::atomic<uint64_t>& entry = entry_of(key);
    if (entry.load(std::memory_order_relaxed) != hash(key)) return false;
    entry.store(0, std::memory_order_relaxed);
    return true;
  }

 private:
  std::atomic<uint64_t>& entry_of(const PageKey& key) {
    return entries_[hash(key) % entries_.size()];
  }

  std::array<std::atomic<uint64_t>, 16384> entries_;
};

}  // namespace cistern::cache
