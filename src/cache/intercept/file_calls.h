// The server's file calls, each sent to the cache, to the temporary space or straight to libc.
#pragma once

#include "cache/intercept/descriptors.h"

namespace cistern::cache {

// Methods behave as the calls that they are named for, but may change errno when they succeed.
class FileCalls {
 public:
  FileCalls(const Tier& tier, TempSpace& temp) : tier_(tier), temp_(temp) {}

  int open(const char* path, int flags, mode_t mode);
  int close(int fd);
  ssize_t preadv(int fd, std::span<const iovec> parts, off_t offset);
  ssize_t pwritev(int fd, std::span<const iovec> parts, off_t offset);
  ssize_t write(int fd, const void* bytes, size_t length);
  ssize_t copy_file_range(int from, off_t* from_offset, int to, off_t* to_offset, size_t length,
                          unsigned flags);
  int ftruncate(int fd, off_t length);
  int truncate(const char* path, off_t length);
  int unlink(const char* path);
  int rename(const char* from, const char* to);
  int stat(const char* path, struct stat* status);
  int posix_fallocate(int fd, off_t offset, off_t length);
  int posix_fadvise(int fd, off_t offset, off_t length, int advice);

  // RelationFile::report_reads for each open file.
  void report_reads();

  // See RelationFile::divert.
  bool divert_read(int fd, off_t offset, size_t length, AsyncReader reader);

  // Loads a run of any length from storage. A missing file has no pages. Fails with errno set.
  // `chosen` is for a run of at most RelationFile::kMostPages.
  std::optional<RelationFile::Warmed> warm(
      const PageRun& run, Admission admission = Admission::Always,
      const RelationFile::PageChoice& chosen = ~RelationFile::PageChoice());

 private:
  int open_segment(const char* path, int flags, mode_t mode, const Segment& segment);
  int open_temporary(const char* path, int flags, mode_t mode);
  ssize_t write_twin(int fd, TempFile& file, std::span<const iovec> parts, off_t offset);
  bool leave_twin(int fd);
  bool prepare_overwrite(int fd, const off_t* offset, size_t length,
                         std::optional<SegmentChange>& change);
  void prepare_cut(const char* path, off_t length, std::optional<SegmentChange>& change);

  Tier tier_;
  TempSpace& temp_;
  Descriptors descriptors_;
};

}  // namespace cistern::cache
