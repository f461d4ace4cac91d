#include "cache/intercept/os_cache.h"

#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cerrno>

#include "cache/store/key.h"

namespace cistern::cache {
namespace {

constexpr size_t kMappedBytes = kSegmentPages * kPageSize;

// From <linux/mman.h> of Linux 6.5. The number is the same on x86-64 and arm64.
constexpr long kCachestatCall = 451;
struct CachestatRange {
  uint64_t offset;
  uint64_t length;
};
struct Cachestat {
  uint64_t cached;
  uint64_t dirty;
  uint64_t writeback;
  uint64_t evicted;
  uint64_t recently_evicted;
};

struct OsPages {
  size_t start;  // In bytes.
  size_t length;
  size_t count;
};

OsPages os_pages(size_t offset, size_t length) {
  static const auto size = static_cast<size_t>(sysconf(_SC_PAGESIZE));
  const size_t count = (offset + length + size - 1) / size - offset / size;
  return {offset / size * size, count * size, count};
}

}  // namespace

OsCache::~OsCache() {
  if (mapping_ != nullptr && mapping_ != MAP_FAILED) munmap(mapping_, kMappedBytes);
}

bool OsCache::holds(int fd, size_t offset, size_t length) {
  const auto answer = ask_cachestat(fd, offset, length);
  return answer ? *answer : ask_mincore(fd, offset, length);
}

std::optional<bool> OsCache::ask_cachestat(int fd, size_t offset, size_t length) {
  static bool missing = false;
  if (missing) return std::nullopt;
  CachestatRange range{offset, length};
  Cachestat status{};
  if (syscall(kCachestatCall, fd, &range, &status, 0) == 0) {
    return status.cached >= os_pages(offset, length).count;
  }
  missing = errno == ENOSYS || errno == EPERM;  // Container runtimes answer EPERM.
  return std::nullopt;
}

bool OsCache::ask_mincore(int fd, size_t offset, size_t length) {
  if (mapping_ == nullptr) mapping_ = mmap(nullptr, kMappedBytes, PROT_READ, MAP_SHARED, fd, 0);
  const OsPages pages = os_pages(offset, length);
  std::array<unsigned char, 256> resident;
  if (mapping_ == MAP_FAILED || pages.count > resident.size() ||
      mincore(static_cast<char*>(mapping_) + pages.start, pages.length, resident.data()) != 0) {
    return false;
  }
  return std::all_of(resident.begin(), resident.begin() + pages.count,
                     [](unsigned char flags) { return (flags & 1) != 0; });
}

}  // namespace cistern::cache
