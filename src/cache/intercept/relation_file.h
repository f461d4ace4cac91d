// An open segment of a relation: its reads and writes, with the cache in between.
#pragma once

#include <sys/uio.h>

#include <bitset>

#include "cache/intercept/demand_batch.h"
#include "cache/intercept/host.h"
#include "cache/intercept/memory_streak.h"
#include "cache/intercept/os_cache.h"
#include "cache/intercept/paths.h"
#include "cache/intercept/scan_detector.h"

namespace cistern::cache {

// What all of a process's relation files share.
struct Tier {
  Store& store;
  Host& host;
  Layout layout;
};

// Held around any change to a segment other than a write of whole pages.
class SegmentChange {
 public:
  SegmentChange(const Tier& tier, const Segment& segment);
  SegmentChange(const SegmentChange&) = delete;
  SegmentChange& operator=(const SegmentChange&) = delete;
  ~SegmentChange();  // Preserves errno.

  // Drop the pages that these bytes touch. Call before making the change.
  void invalidate(size_t offset, size_t length);
  void invalidate_to_end(size_t offset);

 private:
  const Tier& tier_;
  Segment segment_;
};

enum class AsyncReader {
  Worker,  // Another server process, whose reads pass through the cache.
  Kernel,  // io_uring, whose reads we never see.
};

class RelationFile {
 public:
  // `generation` is the index's for the segment, read before the file was opened with `flags`.
  RelationFile(const Tier& tier, int fd, int flags, const Segment& segment, uint32_t generation);
  ~RelationFile() { report_reads(); }

  const Segment& segment() const { return segment_; }

  // Reads from memory are counted, and scans sampled, a few dozen pages at a time, because shared
  // memory would be the larger part of their cost. This reports those that are waiting.
  void report_reads();

  // As preadv and pwritev, but errno is meaningful only on failure.
  ssize_t read(std::span<const iovec> parts, off_t offset);
  ssize_t write(std::span<const iovec> parts, off_t offset);

  // For a hint that these bytes will be read. Returns false if storage should get the hint.
  bool prefetch(off_t offset, size_t length);

  // For a read that the server is about to hand to `reader`. Returns true if this process should
  // make it through `read` instead; otherwise it is counted now.
  bool divert(off_t offset, size_t length, AsyncReader reader);

  struct Warmed {
    uint32_t present = 0;
    uint32_t loaded = 0;
  };

  // Loads those of up to kMostPages pages that the cache lacks. Fails with errno set.
  static constexpr size_t kMostPages = 128;
  using PageChoice = std::bitset<kMostPages>;
  std::optional<Warmed> warm(const PageRun& run, Admission admission,
                             const PageChoice& chosen = ~PageChoice());

 private:
  struct Request;

  std::optional<PageRun> whole_pages(off_t offset, size_t length) const;
  bool split(std::span<const iovec> parts, off_t offset, Request& request) const;
  bool usable();
  bool in_memory_as_usual(const PageRun& run);
  bool in_os_cache(const PageRun& run);
  bool probe(Request& request, Index::Touch touch);
  bool is_read_ahead(const PageRun& run) const;
  void read_ahead(const PageKey& first);
  bool read_tier(const Request& request, Access access);
  ssize_t read_memory(std::span<const iovec> parts, off_t offset);
  ssize_t read_any(std::span<const iovec> parts, off_t offset, Request& request, Access access);
  void count_later(const Usage& usage);
  void report_counts();
  void count(const Usage& usage);
  void wake_filler(bool rationed);
  bool matches_storage(const Request& request);
  void admit(const Request& request, size_t pages, Access access, bool in_memory);

  const Tier& tier_;
  int fd_;
  int flags_;
  Segment segment_;
  uint32_t generation_;
  OsCache os_cache_;
  uint32_t read_ahead_to_ = 0;  // A block.
  ScanDetector writes_;
  DemandBatch demand_;
  // A read from memory finds the processor's caches cold, so what it uses lies together.
  ScanDetector reads_;
  MemoryStreak streak_;
  uint64_t memory_time_ = 0;  // Of a page, in the last read from memory that was timed.
  Usage unreported_;
};

}  // namespace cistern::cache
