#include "cache/intercept/storage_timer.h"

#include <fcntl.h>
#include <unistd.h>

#include <vector>

#include "cache/intercept/os_cache.h"

namespace cistern::cache {
namespace {

std::optional<PageKey> some_cached_page(Index& index) {
  const uint64_t chance = mix(0, nanoseconds(Clock::now().time_since_epoch()));
  std::array<PageKey, kWays> room;
  const auto keys = index.list(chance % std::max<uint64_t>(index.set_count(), 1), room);
  if (keys.empty()) return std::nullopt;
  return keys[(chance >> 32) % keys.size()];
}

}  // namespace

void time_storage(Store& store, const Layout& layout, Access access) {
  constexpr int kTries = 8;
  constexpr size_t kPagesOfScan = 64;  // About what the OS has in flight when it reads ahead.
  for (int attempt = 0; attempt < kTries; ++attempt) {
    const auto key = some_cached_page(store.index());
    const Fd fd(key ? open(layout.path_of(key->segment()).data(), O_RDONLY | O_CLOEXEC) : -1);
    if (!fd) continue;
    const off_t offset = key->block % kSegmentPages * kPageSize;
    if (OsCache().holds(fd.get(), offset, kPageSize)) continue;

    std::vector<std::byte> bytes((access == Access::Scan ? kPagesOfScan : 1) * kPageSize);
    posix_fadvise(fd.get(), 0, 0, POSIX_FADV_RANDOM);
    const auto start = Clock::now();
    if (!read_at(fd.get(), bytes, offset)) continue;
    store.demand().note_storage_time(access, bytes.size() / kPageSize, Clock::now() - start);
    posix_fadvise(fd.get(), offset, static_cast<off_t>(bytes.size()), POSIX_FADV_DONTNEED);
    return;
  }
}

}  // namespace cistern::cache
