#include "cache/intercept/file_calls.h"

#include <fcntl.h>
#include <unistd.h>

#include <cerrno>
#include <cstdio>

#include "cache/intercept/parts.h"

namespace cistern::cache {
namespace {

// A descriptor that we cannot track must not be used: its writes would go unseen.
int refuse_untracked(int fd) {
  ::close(fd);
  errno = ENOMEM;
  return -1;
}

}  // namespace

void FileCalls::prepare_cut(const char* path, off_t length, std::optional<SegmentChange>& change) {
  if (const auto segment = tier_.layout.segment_at(path)) {
    change.emplace(tier_, *segment).invalidate_to_end(length);
  }
}

// For writes that are too rare to deserve more: drops the range, or gives up a twin.
bool FileCalls::prepare_overwrite(int fd, const off_t* offset, size_t length,
                                  std::optional<SegmentChange>& change) {
  const auto* file = descriptors_.find<RelationFile>(fd);
  if (file == nullptr) return leave_twin(fd);
  const off_t start = offset ? *offset : lseek(fd, 0, SEEK_CUR);
  if (start < 0) return false;
  change.emplace(tier_, file->segment()).invalidate(start, length);
  return true;
}

bool FileCalls::leave_twin(int fd) {
  const auto* file = descriptors_.find<TempFile>(fd);
  if (file == nullptr) return true;
  if (!temp_.move_to_storage(fd, *file)) return false;
  descriptors_.forget(fd);
  return true;
}

int FileCalls::open_segment(const char* path, int flags, mode_t mode, const Segment& segment) {
  std::optional<SegmentChange> change;
  if ((flags & O_TRUNC) != 0) prepare_cut(path, 0, change);
  const uint32_t generation = tier_.store.index().generation(segment);
  const int fd = ::open(path, flags, mode);
  if (fd < 0) return fd;
  OpenFile* entry = descriptors_.add(fd);
  if (entry == nullptr) return refuse_untracked(fd);
  entry->emplace<RelationFile>(tier_, fd, flags, segment, generation);
  return fd;
}

int FileCalls::open_temporary(const char* path, int flags, mode_t mode) {
  std::optional<TempFile> file;
  const int fd = temp_.open(path, flags, mode, file);
  descriptors_.forget(fd);
  if (!file) return fd;
  OpenFile* entry = descriptors_.add(fd);
  if (entry == nullptr) return refuse_untracked(fd);
  entry->emplace<TempFile>(*file);
  return fd;
}

int FileCalls::open(const char* path, int flags, mode_t mode) {
  if (const auto segment = tier_.layout.segment_at(path)) {
    return open_segment(path, flags, mode, *segment);
  }
  if (tier_.layout.is_temporary(path)) return open_temporary(path, flags, mode);
  const int fd = ::open(path, flags, mode);
  descriptors_.forget(fd);  // In case a library closed one of the server's descriptors.
  return fd;
}

int FileCalls::close(int fd) {
  descriptors_.forget(fd);
  return ::close(fd);
}

ssize_t FileCalls::preadv(int fd, std::span<const iovec> parts, off_t offset) {
  if (auto* file = descriptors_.find<RelationFile>(fd)) return file->read(parts, offset);
  return read_parts(fd, parts, offset);
}

ssize_t FileCalls::write_twin(int fd, TempFile& file, std::span<const iovec> parts, off_t offset) {
  const size_t length = total_length(parts);
  if (temp_.grow(file, offset + length)) {
    const ssize_t done = write_parts(fd, parts, offset);
    if (done == static_cast<ssize_t>(length)) return done;
    temp_.record_error(done < 0 ? errno : ENOSPC);
    temp_.measure(fd, file);
  }
  return leave_twin(fd) ? write_parts(fd, parts, offset) : -1;
}

ssize_t FileCalls::pwritev(int fd, std::span<const iovec> parts, off_t offset) {
  if (auto* file = descriptors_.find<RelationFile>(fd)) return file->write(parts, offset);
  if (auto* file = descriptors_.find<TempFile>(fd)) return write_twin(fd, *file, parts, offset);
  return write_parts(fd, parts, offset);
}

ssize_t FileCalls::write(int fd, const void* bytes, size_t length) {
  std::optional<SegmentChange> change;
  return prepare_overwrite(fd, nullptr, length, change) ? ::write(fd, bytes, length) : -1;
}

ssize_t FileCalls::copy_file_range(int from, off_t* from_offset, int to, off_t* to_offset,
                                   size_t length, unsigned flags) {
  std::optional<SegmentChange> change;
  // The call fails between two file systems, so a twin cannot be its source either.
  if (!leave_twin(from) || !prepare_overwrite(to, to_offset, length, change)) return -1;
  return ::copy_file_range(from, from_offset, to, to_offset, length, flags);
}

int FileCalls::ftruncate(int fd, off_t length) {
  if (auto* file = descriptors_.find<TempFile>(fd)) {
    const bool resized = temp_.grow(*file, length) && ::ftruncate(fd, length) == 0;
    temp_.measure(fd, *file);
    if (resized) return 0;
    if (!leave_twin(fd)) return -1;
  }
  std::optional<SegmentChange> change;
  if (const auto* file = descriptors_.find<RelationFile>(fd)) {
    change.emplace(tier_, file->segment()).invalidate_to_end(length);
  }
  return ::ftruncate(fd, length);
}

int FileCalls::truncate(const char* path, off_t length) {
  if (tier_.layout.is_temporary(path)) {
    const Fd fd(open(path, O_RDWR | O_CLOEXEC, 0));
    const int result = fd ? ftruncate(fd.get(), length) : -1;
    descriptors_.forget(fd.get());
    return result;
  }
  std::optional<SegmentChange> change;
  prepare_cut(path, length, change);
  return ::truncate(path, length);
}

int FileCalls::unlink(const char* path) {
  std::optional<SegmentChange> change;
  prepare_cut(path, 0, change);
  // Only a file with a twin has to trouble the cache disk, which may be hung.
  const bool has_twin = tier_.layout.is_temporary(path) && TempSpace::has_twin(path);
  const int result = ::unlink(path);
  if (result == 0 && has_twin) temp_.remove_twin(path);
  return result;
}

int FileCalls::rename(const char* from, const char* to) {
  std::optional<SegmentChange> source;
  std::optional<SegmentChange> target;
  prepare_cut(from, 0, source);
  prepare_cut(to, 0, target);
  return ::rename(from, to);
}

int FileCalls::stat(const char* path, struct stat* status) {
  const int result = ::stat(path, status);
  if (result == 0 && tier_.layout.is_temporary(path)) temp_.correct_size(path, *status);
  return result;
}

int FileCalls::posix_fallocate(int fd, off_t offset, off_t length) {
  if (auto* file = descriptors_.find<TempFile>(fd); file && temp_.grow(*file, offset + length)) {
    const int error = ::posix_fallocate(fd, offset, length);
    if (error == 0) return 0;
    temp_.record_error(error);
    temp_.measure(fd, *file);
  }
  std::optional<SegmentChange> change;
  if (!prepare_overwrite(fd, &offset, length, change)) return errno;
  return ::posix_fallocate(fd, offset, length);
}

int FileCalls::posix_fadvise(int fd, off_t offset, off_t length, int advice) {
  auto* file = descriptors_.find<RelationFile>(fd);
  if (file && advice == POSIX_FADV_WILLNEED && file->prefetch(offset, length)) return 0;
  return ::posix_fadvise(fd, offset, length, advice);
}

void FileCalls::report_reads() {
  descriptors_.for_each<RelationFile>([](RelationFile& file) { file.report_reads(); });
}

bool FileCalls::divert_read(int fd, off_t offset, size_t length, AsyncReader reader) {
  if (auto* file = descriptors_.find<RelationFile>(fd)) return file->divert(offset, length, reader);
  // An asynchronous read may be submitted after its descriptor has been pointed elsewhere.
  return descriptors_.find<TempFile>(fd) != nullptr;
}

std::optional<RelationFile::Warmed> FileCalls::warm(const PageRun& run, Admission admission,
                                                    const RelationFile::PageChoice& chosen) {
  const Segment segment = run.first.segment();
  const uint32_t generation = tier_.store.index().generation(segment);
  const Fd fd(::open(tier_.layout.path_of(segment).data(), O_RDONLY | O_CLOEXEC));
  RelationFile::Warmed total;
  if (!fd) return errno == ENOENT ? std::optional(total) : std::nullopt;

  // The caller bounds how much is read, so the OS must not add to it.
  if (run.count < RelationFile::kMostPages) ::posix_fadvise(fd.get(), 0, 0, POSIX_FADV_RANDOM);
  RelationFile file(tier_, fd.get(), O_RDONLY, segment, generation);
  for (uint32_t at = 0; at < run.count; at += RelationFile::kMostPages) {
    const uint32_t count = std::min<uint32_t>(run.count - at, RelationFile::kMostPages);
    const auto warmed = file.warm({run.first + at, count}, admission, chosen);
    if (!warmed) return std::nullopt;
    total.present += warmed->present;
    total.loaded += warmed->loaded;
  }
  return total;
}

}  // namespace cistern::cache
