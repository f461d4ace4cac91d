// Asks whether the OS page cache holds part of a file, without starting any I/O.
#pragma once

#include <cstddef>
#include <optional>

namespace cistern::cache {

// For one descriptor of a segment.
class OsCache {
 public:
  OsCache() = default;
  OsCache(const OsCache&) = delete;
  OsCache& operator=(const OsCache&) = delete;
  ~OsCache();

  bool holds(int fd, size_t offset, size_t length);

  // The two ways of asking. cachestat needs Linux 6.5, and gives no answer where it is missing.
  static std::optional<bool> ask_cachestat(int fd, size_t offset, size_t length);
  bool ask_mincore(int fd, size_t offset, size_t length);

 private:
  void* mapping_ = nullptr;  // Never touched; it only gives mincore an address.
};

}  // namespace cistern::cache
