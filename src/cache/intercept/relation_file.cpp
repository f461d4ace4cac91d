#include "cache/intercept/relation_file.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cerrno>
#include <chrono>
#include <cstring>

#include "cache/intercept/parts.h"

namespace cistern::cache {
namespace {

constexpr size_t kSegmentBytes = kSegmentPages * kPageSize;

// A process is in one file call at a time.
std::array<Page, RelationFile::kMostPages> staging;

class Stopwatch {
 public:
  uint64_t nanoseconds() const { return std::chrono::nanoseconds(Clock::now() - start_).count(); }

 private:
  using Clock = std::chrono::steady_clock;
  Clock::time_point start_ = Clock::now();
};

size_t offset_in_segment(const PageKey& key) { return key.block % kSegmentPages * kPageSize; }

Admission admission_for(Store::Access access) {
  return access == Store::Access::Scan ? Admission::IfRoom : Admission::SecondTouch;
}

}  // namespace

SegmentChange::SegmentChange(const Tier& tier, const Segment& segment)
    : tier_(tier), segment_(segment) {
  tier_.store.index().begin_change(segment_);
}

SegmentChange::~SegmentChange() {
  const int error = errno;
  tier_.store.index().end_change(segment_, tier_.host.redo_pointer());
  errno = error;
}

void SegmentChange::invalidate(size_t offset, size_t length) {
  if (offset >= kSegmentBytes || length == 0) return;
  const size_t end = offset + std::min(length, kSegmentBytes - offset);
  const size_t first = offset / kPageSize;
  const size_t count = (end + kPageSize - 1) / kPageSize - first;
  tier_.store.index().invalidate(first_page(segment_) + first, count);
}

// Every way of shortening a file comes through here, so nothing is cached past a file's end.
void SegmentChange::invalidate_to_end(size_t offset) {
  struct stat status{};
  if (stat(tier_.layout.path_of(segment_).data(), &status) != 0) {
    if (errno != ENOENT) invalidate(offset, kSegmentBytes);
  } else if (static_cast<size_t>(status.st_size) > offset) {
    invalidate(offset, status.st_size - offset);
  }
}

struct RelationFile::Request {
  PageRun run;
  std::array<std::byte*, kMostPages> pages;

  // Static, because a member would have to be initialized in full on every read.
  std::span<Probe> probes() const {
    static std::array<Probe, kMostPages> storage;
    return std::span(storage).first(run.count);
  }
};

RelationFile::RelationFile(const Tier& tier, int fd, int flags, const Segment& segment,
                           uint32_t generation)
    : tier_(tier), fd_(fd), flags_(flags), segment_(segment), generation_(generation) {}

std::optional<PageRun> RelationFile::whole_pages(off_t offset, size_t length) const {
  const auto start = static_cast<size_t>(offset);
  if (length == 0 || length > kMostPages * kPageSize || start > kSegmentBytes - length ||
      start % kPageSize != 0 || length % kPageSize != 0) {
    return std::nullopt;
  }
  return PageRun{first_page(segment_) + start / kPageSize,
                 static_cast<uint32_t>(length / kPageSize)};
}

bool RelationFile::split(std::span<const iovec> parts, off_t offset, Request& request) const {
  const auto run = whole_pages(offset, total_length(parts));
  if (!run) return false;
  request.run = *run;
  size_t count = 0;
  for (const iovec& part : parts) {
    if (part.iov_len % kPageSize != 0) return false;
    for (size_t at = 0; at < part.iov_len; at += kPageSize) {
      request.pages[count++] = static_cast<std::byte*>(part.iov_base) + at;
    }
  }
  return true;
}

// A descriptor can outlive its file's name, and the name can pass to a new file. The cache speaks
// only for the file that has the name now.
bool RelationFile::usable() {
  if (tier_.store.health().suspended()) return false;
  const uint32_t generation = tier_.store.index().generation(segment_);
  if (generation == generation_) return true;
  struct stat opened{};
  struct stat named{};
  if (fstat(fd_, &opened) != 0 || stat(tier_.layout.path_of(segment_).data(), &named) != 0 ||
      opened.st_ino != named.st_ino || opened.st_dev != named.st_dev) {
    return false;
  }
  generation_ = generation;
  return true;
}

bool RelationFile::in_os_cache(const PageRun& run) {
  // Verifying wants every hit that it can get, and itself pulls pages into the OS cache.
  if ((flags_ & O_DIRECT) != 0 || tier_.host.verifying()) return false;
  return os_cache_.holds(fd_, offset_in_segment(run.first), run.count * kPageSize);
}

// Returns whether every page is cached.
bool RelationFile::probe(Request& request, Index::Touch touch) {
  bool cached = true;
  for (size_t at = 0; at < request.run.count; ++at) {
    request.probes()[at] = tier_.store.index().probe(request.run.first + at, generation_, touch);
    cached = cached && request.probes()[at].location;
  }
  return cached;
}

bool RelationFile::matches_storage(const Request& request) {
  Store& store = tier_.store;
  auto& stored = staging[0].bytes;
  bool matches = true;
  for (size_t at = 0; at < request.run.count; ++at) {
    const PageKey key = request.run.first + at;
    const bool readable = read_at(fd_, stored, offset_in_segment(key));
    if (!readable && errno != ENODATA) return false;
    ++store.counters().pages_verified;
    if (readable && std::memcmp(stored.data(), request.pages[at], kPageSize) == 0) continue;
    matches = false;
    const Probe& found = request.probes()[at];
    if (!store.index().unchanged(key, found.ticket)) continue;  // A write came between the reads.
    store.health().record(Fault::Stale, {.key = key});
    store.index().drop(key, *found.location);
  }
  return matches;
}

bool RelationFile::read_tier(const Request& request, Store::Access access) {
  const Stopwatch watch;
  tier_.host.begin_tier_wait();
  const bool intact = tier_.store.read(request.run.first, request.probes(), request.pages, access);
  tier_.host.end_tier_wait();
  const Usage usage{.tier_hits = request.run.count, .tier_time = watch.nanoseconds()};
  if (!intact || (tier_.host.verifying() && !matches_storage(request))) {
    tier_.host.wake_filler();  // There may be a fault to log.
    return false;
  }
  tier_.host.count(segment_.fork, usage);
  return true;
}

void RelationFile::admit(const Request& request, size_t pages, Store::Access access,
                         bool in_memory) {
  const Admission admission = in_memory ? Admission::IfRoom : admission_for(access);
  // A scan finds pages in memory because the OS has just read them ahead.
  const bool rationed = in_memory && access == Store::Access::Random;
  std::optional<Lsn> redo;
  bool taken = false;
  for (size_t at = 0; at < pages; ++at) {
    const Probe& found = request.probes()[at];
    if (found.location || (rationed && !tier_.store.can_spare_write())) continue;
    if (!redo) redo = tier_.host.redo_pointer();
    taken |= tier_.store.offer(request.run.first + at, found.ticket, request.pages[at], admission,
                               *redo, Store::Writer::Filler);
  }
  if (taken) tier_.host.wake_filler();
}

ssize_t RelationFile::read(std::span<const iovec> parts, off_t offset) {
  // Base backups and file copies open files read-only, and must see storage itself.
  Request request;
  if ((flags_ & O_ACCMODE) != O_RDWR || !split(parts, offset, request)) {
    return read_parts(fd_, parts, offset);
  }
  const auto access = reads_.note(request.run.first.block, request.run.count);
  const auto touch = access == Store::Access::Random ? Index::Touch::Yes : Index::Touch::No;
  const bool counted = tier_.host.reading_for_others();
  const bool cacheable = usable();
  const bool cached = cacheable && probe(request, touch);
  const bool in_memory = in_os_cache(request.run);

  // When any page is missing, storage supplies them all: the one request is what takes the time.
  if (cached && !in_memory && !counted && read_tier(request, access)) {
    return static_cast<ssize_t>(request.run.count * kPageSize);
  }
  const Stopwatch watch;
  const ssize_t done = read_parts(fd_, parts, offset);
  if (done < 0) return done;
  const size_t pages = done / kPageSize;
  if (!counted) {
    tier_.host.count(segment_.fork, {.storage_reads = pages,
                                     .os_cache_reads = in_memory ? pages : 0,
                                     .storage_time = watch.nanoseconds()});
  }
  if (cacheable) admit(request, pages, access, in_memory);
  return done;
}

ssize_t RelationFile::write(std::span<const iovec> parts, off_t offset) {
  Request request;
  if (!split(parts, offset, request)) {
    SegmentChange change(tier_, segment_);
    change.invalidate(offset, total_length(parts));
    return write_parts(fd_, parts, offset);
  }
  const auto& [first, count] = request.run;
  const auto access = writes_.note(first.block, count);
  const Store::Writer writer = tier_.host.writer();
  // A page that came from the cache disk is not in the OS's memory, so it is always written back.
  const bool rationed = writer == Store::Writer::Filler && access == Store::Access::Random &&
                        in_os_cache(request.run);
  const bool cacheable = usable();
  Index& index = tier_.store.index();

  // Other processes may set hint bits meanwhile, so storage and the cache get one private copy.
  static std::array<PendingWrite, kMostPages> writes;
  for (size_t at = 0; at < count; ++at) {
    std::memcpy(staging[at].bytes.data(), request.pages[at], kPageSize);
    writes[at] = index.begin_write(first + at, generation_);
  }
  const ssize_t done = pwrite(fd_, staging.data(), count * kPageSize, offset);
  const int error = errno;

  const bool complete = done == static_cast<ssize_t>(count * kPageSize);
  const Lsn redo = tier_.host.redo_pointer();
  bool taken = false;
  for (size_t at = 0; at < count; ++at) {
    const auto ticket = index.end_write(first + at, writes[at], redo);
    if (!ticket || !complete || !cacheable) continue;
    if (rationed && !tier_.store.can_spare_write()) continue;
    const Admission admission = writes[at].was_cached ? Admission::Always : admission_for(access);
    taken |=
        tier_.store.offer(first + at, *ticket, staging[at].bytes.data(), admission, redo, writer);
  }
  if (taken) tier_.host.wake_filler();
  errno = error;
  return done;
}

bool RelationFile::is_cached(off_t offset, size_t length) {
  const auto run = whole_pages(offset, length);
  if (!run || !usable()) return false;
  Request request;
  request.run = *run;
  return probe(request, Index::Touch::No);
}

bool RelationFile::divert(off_t offset, size_t length, AsyncReader reader) {
  const auto run = whole_pages(offset, length);
  if (!run) return true;
  const Admission admission = admission_for(reads_.note(run->first.block, run->count));
  if (usable()) {
    Request request;
    request.run = *run;
    bool wanted = probe(request, Index::Touch::No);
    // The kernel's reads cannot be admitted, so a page's second miss has to be made in our sight.
    for (size_t at = 0; reader == AsyncReader::Kernel && at < run->count; ++at) {
      if (!request.probes()[at].location) {
        wanted |= tier_.store.index().wants(run->first + at, admission);
      }
    }
    if (wanted) return true;
  }
  tier_.host.count(segment_.fork, {.storage_reads = run->count,
                                   .os_cache_reads = in_os_cache(*run) ? run->count : 0});
  return false;
}

std::optional<RelationFile::Warmed> RelationFile::warm(const PageRun& run) {
  if (!usable()) return Warmed{};
  Request request;
  request.run = run;
  if (probe(request, Index::Touch::Yes)) return Warmed{.present = run.count};

  const ssize_t done = pread(fd_, staging.data(), run.count * kPageSize,
                             static_cast<off_t>(offset_in_segment(run.first)));
  if (done < 0) return std::nullopt;
  const Lsn redo = tier_.host.redo_pointer();
  Warmed warmed;
  for (size_t at = 0; at < done / kPageSize; ++at) {
    const Probe& found = request.probes()[at];
    if (found.location) {
      ++warmed.present;
    } else if (tier_.store.offer(run.first + at, found.ticket, staging[at].bytes.data(),
                                 Admission::Always, redo, Store::Writer::Caller)) {
      ++warmed.loaded;
    }
  }
  return warmed;
}

}  // namespace cistern::cache
