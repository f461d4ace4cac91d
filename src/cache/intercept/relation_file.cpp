#include "cache/intercept/relation_file.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cerrno>
#include <cstring>

#include "cache/intercept/parts.h"

namespace cistern::cache {
namespace {

constexpr size_t kSegmentBytes = kSegmentPages * kPageSize;

// A process is in one file call at a time.
std::array<Page, RelationFile::kMostPages> staging;

size_t offset_in_segment(const PageKey& key) { return key.block % kSegmentPages * kPageSize; }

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
    const size_t kept = std::min(offset, kSegmentBytes) / kPageSize;
    const size_t all = std::min<size_t>(status.st_size, kSegmentBytes) / kPageSize;
    tier_.store.demand().curve().forget(
        {first_page(segment_) + kept, static_cast<uint32_t>(all - kept)});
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
    : tier_(tier),
      fd_(fd),
      flags_(flags),
      segment_(segment),
      generation_(generation),
      demand_(tier.store.demand()),
      streak_(tier.store.demand().memory_streak(segment)) {}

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
  if (!tier_.store.serving()) return false;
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

bool RelationFile::in_memory_as_usual(const PageRun& run) {
  if (!streak_.expect()) return false;
  if (streak_.is_long()) return true;
  if (!in_os_cache(run)) return false;
  streak_.extend();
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

void RelationFile::report_reads() {
  report_counts();
  demand_.flush();
}

void RelationFile::report_counts() {
  if (unreported_ == Usage{}) return;
  tier_.host.count_for_file(segment_.fork, std::exchange(unreported_, {}));
}

void RelationFile::count_later(const Usage& usage) {
  if (tier_.host.reading_for_others()) return;
  tier_.host.count_for_statement(usage);
  unreported_ += usage;
}

void RelationFile::count(const Usage& usage) {
  count_later(usage);
  report_counts();
}

// Nobody needs the few pages of a file that is in memory before the filler wakes by itself.
void RelationFile::wake_filler(bool rationed) {
  if (!rationed || !streak_.is_long()) tier_.host.wake_filler();
}

bool RelationFile::is_read_ahead(const PageRun& run) const {
  return read_ahead_to_ - run.first.block - run.count < reads_.reach();
}

// Keeps several long reads in flight ahead of a scan. They end where a stretch on the disk may end,
// and are begun two at a time, since telling the disk is costly.
void RelationFile::read_ahead(const PageKey& first) {
  const uint32_t reach = reads_.reach();
  if (read_ahead_to_ - first.block > reach) read_ahead_to_ = first.block;
  const uint32_t lead = read_ahead_to_ - first.block;
  const uint32_t wanted = reach - (first.block + reach) % Disk::kLongestFetch;
  if (lead >= wanted || 3 * lead > 2 * reach) return;
  tier_.store.disk().release_behind(first);
  read_ahead_to_ += tier_.store.prefetch({{first.fork, read_ahead_to_}, wanted - lead});
}

bool RelationFile::read_tier(const Request& request, Access access) {
  Store& store = tier_.store;
  const uint32_t pages = request.run.count;
  const auto start = Clock::now();
  tier_.host.begin_tier_wait();
  if (reads_.reach() > 0) read_ahead(request.run.first);
  const bool intact = store.health().may_wait(start) &&
                      store.read(request.run.first, request.probes(), request.pages);
  tier_.host.end_tier_wait();
  const auto end = Clock::now();
  // While verifying, storage is timed on pages that are in memory, and is no measure.
  if (!tier_.host.verifying()) {
    store.health().note_excess(end - start - store.demand().allowance(pages), end);
  }
  if (!intact || (tier_.host.verifying() && !matches_storage(request))) {
    tier_.host.wake_filler();  // There may be a fault to log.
    return false;
  }
  store.demand().note_hit(access, pages, end - start);
  count({.tier_hits = pages, .tier_time = nanoseconds(end - start)});
  return true;
}

// Leaves out the index, the shared counters and even the clock. Every 33rd read uses them.
ssize_t RelationFile::read_memory(std::span<const iovec> parts, off_t offset) {
  const ssize_t done = read_parts(fd_, parts, offset);
  if (done < 0) return done;
  const size_t pages = done / kPageSize;
  count_later(
      {.storage_reads = pages, .os_cache_reads = pages, .storage_time = pages * memory_time_});
  return done;
}

void RelationFile::admit(const Request& request, size_t pages, Access access, bool in_memory) {
  const Admission admission = in_memory ? Admission::IfRoom : admission_for(access);
  // A scan finds pages in memory because the OS has just read them ahead.
  const bool rationed = in_memory && access == Access::Random;
  std::optional<Lsn> redo;
  bool taken = false;
  for (size_t at = 0; at < pages; ++at) {
    const Probe& found = request.probes()[at];
    if (found.location || (rationed && !tier_.store.can_spare_write(streak_.is_long()))) continue;
    if (!redo) redo = tier_.host.redo_pointer();
    taken |= tier_.store.offer(request.run.first + at, found.ticket, request.pages[at], admission,
                               *redo, Store::Writer::Filler);
  }
  if (taken) wake_filler(rationed);
}

ssize_t RelationFile::read(std::span<const iovec> parts, off_t offset) {
  // Base backups and file copies open files read-only, and must see storage itself.
  Request request;
  if ((flags_ & O_ACCMODE) != O_RDWR || !split(parts, offset, request)) {
    return read_parts(fd_, parts, offset);
  }
  const Access access = reads_.note(request.run.first.block, request.run.count);
  if (access == Access::Random && in_memory_as_usual(request.run)) {
    return read_memory(parts, offset);
  }
  return read_any(parts, offset, request, access);
}

ssize_t RelationFile::read_any(std::span<const iovec> parts, off_t offset, Request& request,
                               Access access) {
  const bool random = access == Access::Random;
  const bool cacheable = usable();
  const bool cached = cacheable && probe(request, random ? Index::Touch::Yes : Index::Touch::No);
  // A scan that is well served by the cache disk asks the OS only once for each fetch.
  const bool under_way = cached && is_read_ahead(request.run) &&
                         request.run.first.block % Disk::kLongestFetch >= request.run.count;
  const bool hinted = tier_.store.demand().hinted().take(request.run.first);
  const bool in_memory = !under_way && !hinted && in_os_cache(request.run);
  if (in_memory) read_ahead_to_ = 0;
  if (random || !in_memory) streak_.note(in_memory);
  if (!in_memory && !tier_.host.reading_for_others()) demand_.note_read(request.run, access);

  // When any page is missing, storage supplies them all: the one request is what takes the time.
  if (cached && !in_memory && read_tier(request, access)) {
    return static_cast<ssize_t>(request.run.count * kPageSize);
  }
  const auto start = Clock::now();
  const ssize_t done = read_parts(fd_, parts, offset);
  if (done < 0) return done;
  const auto time = Clock::now() - start;
  const size_t pages = done / kPageSize;
  if (!in_memory) reads_.mark_cold();
  if (in_memory && random) memory_time_ = nanoseconds(time) / request.run.count;
  // A lone read that a hint began shows only the end of its time.
  if (random ? !in_memory && !hinted : reads_.is_cold()) {
    tier_.store.demand().note_storage_time(access, pages, time);
  }
  count({.storage_reads = pages,
         .os_cache_reads = in_memory ? pages : 0,
         .storage_time = nanoseconds(time)});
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
  const Access access = writes_.note(first.block, count);
  // A page that came from the cache disk is not in the OS's memory, so it is always written back.
  const bool rationed = tier_.host.writer() == Store::Writer::Filler && access == Access::Random &&
                        (streak_.presume() || in_os_cache(request.run));
  if (!rationed) tier_.store.demand().curve().write(request.run, access);
  const bool keep = usable() && (!rationed || tier_.store.can_spare_write(streak_.is_long()));
  // Other processes may set hint bits meanwhile, so storage and the cache get one private copy.
  const iovec copy{staging.data(), count * kPageSize};
  for (size_t at = 0; keep && at < count; ++at) {
    std::memcpy(staging[at].bytes.data(), request.pages[at], kPageSize);
  }

  Index& index = tier_.store.index();
  static std::array<PendingWrite, kMostPages> writes;
  for (size_t at = 0; at < count; ++at) writes[at] = index.begin_write(first + at, generation_);
  const ssize_t done = write_parts(fd_, keep ? std::span(&copy, 1) : parts, offset);
  const int error = errno;

  const bool complete = done == static_cast<ssize_t>(count * kPageSize);
  const Lsn redo = tier_.host.redo_pointer();
  bool taken = false;
  for (size_t at = 0; at < count; ++at) {
    const auto ticket = index.end_write(first + at, writes[at], redo);
    if (!ticket || !complete || !keep) continue;
    const Admission admission = writes[at].was_cached ? Admission::Always : admission_for(access);
    taken |= tier_.store.offer(first + at, *ticket, staging[at].bytes.data(), admission, redo,
                               tier_.host.writer());
  }
  if (taken) wake_filler(rationed);
  errno = error;
  return done;
}

bool RelationFile::prefetch(off_t offset, size_t length) {
  const auto run = whole_pages(offset, length);
  if (!run) return false;
  Request request;
  request.run = *run;
  const bool cached = usable() && probe(request, Index::Touch::No);
  if (cached && is_read_ahead(*run)) return true;
  if (streak_.presume() || in_os_cache(*run)) return cached;
  streak_.note(false);  // Or the read would take a shortcut to storage.
  if (cached) {
    tier_.store.prefetch(*run);
  } else {
    tier_.store.demand().hinted().add(run->first);
  }
  return cached;
}

bool RelationFile::divert(off_t offset, size_t length, AsyncReader reader) {
  const auto run = whole_pages(offset, length);
  if (!run) return true;
  const Access access = reads_.note(run->first.block, run->count);
  Request request;
  request.run = *run;
  const bool cacheable = usable();
  const bool cached = cacheable && probe(request, Index::Touch::No);
  // A scan reads ahead by itself. Scattered hits overlap only if the workers read them.
  if (cached && (reader == AsyncReader::Kernel || reads_.reach() > 0)) return true;
  // The kernel's reads cannot be admitted, so a page's second miss has to be made in our sight.
  bool wanted = false;
  for (size_t at = 0; cacheable && reader == AsyncReader::Kernel && at < run->count; ++at) {
    if (!request.probes()[at].location) {
      wanted |= tier_.store.index().wants(run->first + at, admission_for(access));
    }
  }
  if (wanted) return true;

  const bool in_memory = in_os_cache(*run);
  if (!in_memory) demand_.note_read(*run, access);
  count(cached && !in_memory
            ? Usage{.tier_hits = run->count}
            : Usage{.storage_reads = run->count, .os_cache_reads = in_memory ? run->count : 0});
  return false;
}

std::optional<RelationFile::Warmed> RelationFile::warm(const PageRun& run, Admission admission,
                                                       const PageChoice& chosen) {
  if (!usable()) return Warmed{};
  Request request;
  request.run = run;
  if (probe(request, admission == Admission::Always ? Index::Touch::Yes : Index::Touch::No)) {
    return Warmed{.present = run.count};
  }
  const ssize_t done = pread(fd_, staging.data(), run.count * kPageSize,
                             static_cast<off_t>(offset_in_segment(run.first)));
  if (done < 0) return std::nullopt;
  const size_t pages = done / kPageSize;
  const Lsn redo = tier_.host.redo_pointer();
  Warmed warmed;
  std::array<std::optional<Fill>, kMostPages> fills;
  for (size_t at = 0; at < pages; ++at) {
    const Probe& found = request.probes()[at];
    if (found.location) ++warmed.present;
    if (found.location || !chosen[at]) continue;
    if (const auto place = tier_.store.claim(run.first + at, found.ticket, admission, redo)) {
      fills[at] = {run.first + at, *place};
    }
  }
  warmed.loaded = tier_.store.write(std::span(fills).first(pages), staging);
  return warmed;
}

}  // namespace cistern::cache
