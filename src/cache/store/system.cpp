#include "cache/store/system.h"

#include <sys/mman.h>
#include <unistd.h>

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

Fd::~Fd() {
  if (fd_ < 0) return;
  const int error = errno;
  ::close(fd_);
  errno = error;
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

void SharedMutex::reset() {
  pthread_mutexattr_t attributes;
  pthread_mutexattr_init(&attributes);
  pthread_mutexattr_setpshared(&attributes, PTHREAD_PROCESS_SHARED);
  pthread_mutexattr_setrobust(&attributes, PTHREAD_MUTEX_ROBUST);
  pthread_mutex_init(&mutex_, &attributes);
  pthread_mutexattr_destroy(&attributes);
  abandoned_ = false;
}

void SharedMutex::lock() {
  if (pthread_mutex_lock(&mutex_) != EOWNERDEAD) return;
  abandoned_ = true;
  pthread_mutex_consistent(&mutex_);
}

void SharedMutex::unlock() { pthread_mutex_unlock(&mutex_); }

}  // namespace cistern::cache
