#include "cache/intercept/temp_space.h"

#include <fcntl.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <cstring>

namespace cistern::cache {
namespace {

constexpr std::string_view kTwinPrefix = "temp%";

// Says that a file's contents are in its twin. Without it, losing a twin would look like an empty
// file. The sticky bit has no other meaning on a regular file.
constexpr mode_t kHasTwin = S_ISVTX;

bool can_have_twin(const char* path) { return kTwinPrefix.size() + strlen(path) < Path().size(); }

Path twin_name(const char* path) {
  Path name{};
  auto* rest = std::ranges::copy(kTwinPrefix, name.data()).out;
  std::ranges::replace_copy(plain_path(path), rest, '/', '%');
  return name;
}

bool is_marked(const struct stat& status) {
  return S_ISREG(status.st_mode) && (status.st_mode & kHasTwin) != 0;
}

bool copy_contents(int from, int to, uint64_t size) {
  static std::array<std::byte, size_t{256} * 1024> buffer;
  for (uint64_t offset = 0; offset < size; offset += buffer.size()) {
    const auto piece = std::span(buffer).first(std::min<uint64_t>(buffer.size(), size - offset));
    if (!read_at(from, piece, offset) || !write_at(to, piece, offset)) return false;
  }
  return true;
}

bool point_at(int fd, const Fd& target) {
  const int flags = (fcntl(fd, F_GETFD) & FD_CLOEXEC) != 0 ? O_CLOEXEC : 0;
  return dup3(target.get(), fd, flags) >= 0;
}

}  // namespace

bool TempSpace::has_twin(const char* path) {
  struct stat status{};
  return stat(path, &status) == 0 && is_marked(status);
}

void TempSpace::record_error(int error) {
  health_.record(Fault::Temp, {.error = error});
  host_.wake_filler();
}

Fd TempSpace::create_twin(const char* path, int fd, mode_t mode) {
  const auto start = Clock::now();
  if (!health_.may_wait(start) || counters_.used >= static_cast<int64_t>(host_.temp_limit())) {
    return Fd();
  }
  // This wait cannot be given up, but it warns the next process off a hung disk.
  health_.begin_wait(start);
  remove_twin(path);
  Fd twin = folder_.open_file(twin_name(path).data(), O_RDWR | O_CREAT | O_EXCL);
  health_.end_wait(Clock::now());
  if (!twin) {
    if (errno != EMFILE && errno != ENFILE) record_error(errno);
    return Fd();
  }
  struct stat status{};
  if (fchmod(fd, mode | kHasTwin) == 0 && fstat(fd, &status) == 0 && is_marked(status)) return twin;
  fchmod(fd, mode);  // The data directory's file system does not keep the mark.
  remove_twin(path);
  return Fd();
}

Fd TempSpace::open_twin(const char* path, int access) {
  const Path name = twin_name(path);
  Fd twin = folder_.open_file(name.data(), access);
  if (!twin && (errno == EROFS || errno == EACCES)) {
    // A failing disk often turns read-only. The first write then fails, and so moves the twin.
    record_error(errno);
    twin = folder_.open_file(name.data(), O_RDONLY);
  }
  if (!twin && errno == ENOENT) errno = EIO;  // The server takes ENOENT for the end of a file.
  return twin;
}

int TempSpace::open(const char* path, int flags, mode_t mode, std::optional<TempFile>& file) {
  Fd fd(::open(path, flags, mode));
  if (!fd || !can_have_twin(path)) return fd.release();
  struct stat status{};
  if (fstat(fd.get(), &status) != 0) return -1;

  const mode_t permissions = status.st_mode & ACCESSPERMS;
  // The server creates a table's later segments with neither O_EXCL nor O_TRUNC.
  const bool is_new = (flags & O_CREAT) != 0 && status.st_size == 0;
  if (is_marked(status) && (flags & O_TRUNC) != 0) {
    if (fchmod(fd.get(), permissions) != 0) return -1;
    remove_twin(path);
    status.st_mode &= ~kHasTwin;
  }
  Fd twin;
  if (is_marked(status)) {
    twin = open_twin(path, flags & O_ACCMODE);
    if (!twin || fstat(twin.get(), &status) != 0) return -1;
  } else if (is_new) {
    twin = create_twin(path, fd.get(), permissions);
  }
  if (!twin) return fd.release();
  if (!point_at(fd.get(), twin)) return -1;

  file = TempFile{.path = {}, .size = static_cast<uint64_t>(status.st_size)};
  std::ranges::copy(std::string_view(path), file->path.data());
  return fd.release();
}

bool TempSpace::grow(TempFile& file, uint64_t end) {
  if (end <= file.size) return true;
  const auto growth = static_cast<int64_t>(end - file.size);
  const auto limit = static_cast<int64_t>(host_.temp_limit());
  int64_t used = counters_.used;
  do {
    if (used + growth > limit) return false;
  } while (!counters_.used.compare_exchange_weak(used, used + growth));
  file.size = end;
  return true;
}

void TempSpace::measure(int fd, TempFile& file) {
  struct stat status{};
  if (fstat(fd, &status) != 0) return;
  counters_.used += status.st_size - static_cast<int64_t>(file.size);
  file.size = status.st_size;
}

bool TempSpace::move_to_storage(int fd, const TempFile& file) {
  const Fd target(::open(file.path.data(), O_RDWR | O_CLOEXEC));
  struct stat status{};
  if (!target || fstat(target.get(), &status) != 0 || !copy_contents(fd, target.get(), file.size) ||
      lseek(target.get(), lseek(fd, 0, SEEK_CUR), SEEK_SET) < 0 ||
      fchmod(target.get(), status.st_mode & ACCESSPERMS) != 0 || !point_at(fd, target)) {
    return false;
  }
  unlinkat(folder_.fd(), twin_name(file.path.data()).data(), 0);
  counters_.used -= static_cast<int64_t>(file.size);
  ++counters_.overflows;
  return true;
}

void TempSpace::remove_twin(const char* path) {
  if (!can_have_twin(path)) return;
  const Path name = twin_name(path);
  struct stat status{};
  if (fstatat(folder_.fd(), name.data(), &status, AT_SYMLINK_NOFOLLOW) == 0 &&
      unlinkat(folder_.fd(), name.data(), 0) == 0) {
    counters_.used -= status.st_size;
  }
}

void TempSpace::correct_size(const char* path, struct stat& status) const {
  struct stat twin{};
  if (is_marked(status) && can_have_twin(path) &&
      fstatat(folder_.fd(), twin_name(path).data(), &twin, AT_SYMLINK_NOFOLLOW) == 0) {
    status.st_size = twin.st_size;
  }
}

void TempSpace::remove_twins(const Folder& folder) { folder.remove_files(kTwinPrefix); }

void TempSpace::clear() {
  remove_twins(folder_);
  counters_.used = 0;
}

}  // namespace cistern::cache
