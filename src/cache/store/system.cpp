#include "cache/store/system.h"

#include <sys/mman.h>
#include <sys/resource.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <cstring>

namespace cistern::cache {
namespace {

template <typename Byte, typename Call>
bool transfer(Call call, int fd, std::span<Byte> bytes, size_t offset, int error_at_end) {
  while (!bytes.empty()) {
    const ssize_t done = call(fd, bytes.data(), bytes.size(), static_cast<off_t>(offset));
    if (done < 0 && errno == EINTR) continue;
    if (done == 0) errno = error_at_end;
    if (done <= 0) return false;
    bytes = bytes.subspan(done);
    offset += done;
  }
  return true;
}

}  // namespace

std::unexpected<std::string> system_failure(std::string_view action, std::string_view path) {
  const char* reason = std::strerror(errno);
  return std::unexpected("could not " + std::string(action) + " \"" + std::string(path) +
                         "\": " + reason);
}

bool read_at(int fd, std::span<std::byte> bytes, size_t offset) {
  return transfer(::pread, fd, bytes, offset, ENODATA);
}

bool write_at(int fd, std::span<const std::byte> bytes, size_t offset) {
  return transfer(::pwrite, fd, bytes, offset, ENOSPC);
}

void* map_shared(size_t bytes) {
  void* memory = mmap(nullptr, bytes, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
  return memory == MAP_FAILED ? nullptr : memory;
}

void unmap_shared(void* memory, size_t bytes) {
  if (memory != nullptr) munmap(memory, bytes);
}

uint64_t physical_memory() { return sysconf(_SC_PHYS_PAGES) * sysconf(_SC_PAGESIZE); }

// Unlike anonymous memory, a mapping of a sparse file counts against no limit on overcommit.
ReservedMemory::ReservedMemory() : most_bytes_(physical_memory()) {
  for (const auto resource : {RLIMIT_AS, RLIMIT_FSIZE}) {
    if (rlimit limit{}; getrlimit(resource, &limit) == 0) {
      most_bytes_ = std::min<size_t>(most_bytes_, limit.rlim_cur / 4);
    }
  }
  const Fd fd(memfd_create("cistern_cache index", MFD_CLOEXEC));
  if (!fd || ftruncate(fd.get(), static_cast<off_t>(most_bytes_)) != 0) return;
  void* memory = mmap(nullptr, most_bytes_, PROT_READ | PROT_WRITE, MAP_SHARED, fd.get(), 0);
  if (memory == MAP_FAILED) return;
  data_ = memory;
  madvise(data_, most_bytes_, MADV_DONTDUMP);
}

bool ReservedMemory::renew(size_t bytes) const {
  madvise(data_, most_bytes_, MADV_REMOVE);
  if (bytes > most_bytes_) return false;
  // Taking the memory now makes a shortage an error, not a signal later. It needs Linux 5.14.
  if (madvise(data_, bytes, MADV_POPULATE_WRITE) == 0 || errno == EINVAL) return true;
  madvise(data_, most_bytes_, MADV_REMOVE);
  return false;
}

void SharedMutex::reset() {
  pthread_mutexattr_t attributes;
  pthread_mutexattr_init(&attributes);
  pthread_mutexattr_setpshared(&attributes, PTHREAD_PROCESS_SHARED);
  pthread_mutexattr_setrobust(&attributes, PTHREAD_MUTEX_ROBUST);
  if (pthread_mutex_init(&mutex_, &attributes) != 0) {
    // Emulators have no robust locks. There a lock whose holder died waits for the next `reset`.
    pthread_mutexattr_setrobust(&attributes, PTHREAD_MUTEX_STALLED);
    pthread_mutex_init(&mutex_, &attributes);
  }
  pthread_mutexattr_destroy(&attributes);
  abandoned_ = false;
}

void SharedMutex::lock() {
  if (pthread_mutex_lock(&mutex_) != EOWNERDEAD) return;
  abandoned_ = true;
  pthread_mutex_consistent(&mutex_);
}

bool SharedMutex::was_left_locked() {
  const int result = pthread_mutex_trylock(&mutex_);
  if (result == EOWNERDEAD) pthread_mutex_consistent(&mutex_);
  if (result != EBUSY) unlock();
  return result != 0 || abandoned_;
}

void SharedMutex::unlock() { pthread_mutex_unlock(&mutex_); }

}  // namespace cistern::cache
