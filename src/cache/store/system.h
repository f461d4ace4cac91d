// Owners for what the kernel hands out: descriptors, shared memory and locks between processes.
#pragma once

#include <pthread.h>

#include <chrono>
#include <cstddef>
#include <cstdint>
#include <expected>
#include <span>
#include <string>
#include <string_view>
#include <utility>

#include "common/posix/fd.h"

namespace cistern::cache {

using Clock = std::chrono::steady_clock;

constexpr uint64_t nanoseconds(Clock::duration time) {
  return std::chrono::nanoseconds(time).count();
}

// A value, or a sentence for the server's log.
template <typename T>
using Result = std::expected<T, std::string>;

// "could not ACTION "PATH": REASON", with the reason taken from errno.
std::unexpected<std::string> system_failure(std::string_view action, std::string_view path);

// Transfer every byte or return false with errno set. The end of the file counts as ENODATA.
bool read_at(int fd, std::span<std::byte> bytes, size_t offset);
bool write_at(int fd, std::span<const std::byte> bytes, size_t offset);

// Return null with errno set on failure, and ignore null.
void* map_shared(size_t bytes);
void unmap_shared(void* memory, size_t bytes);

// An array that forked processes share. Its elements start as zero bytes and no constructor runs,
// so that memory is committed only when used.
template <typename T>
class SharedArray {
 public:
  explicit SharedArray(size_t size)
      : data_(static_cast<T*>(map_shared(size * sizeof(T)))), size_(data_ ? size : 0) {}
  SharedArray(SharedArray&& other) noexcept
      : data_(std::exchange(other.data_, nullptr)), size_(std::exchange(other.size_, 0)) {}
  ~SharedArray() { unmap_shared(data_, size_ * sizeof(T)); }

  // False if there was no memory.
  explicit operator bool() const { return data_ != nullptr; }
  T& operator[](size_t position) const { return data_[position]; }
  T* operator->() const { return data_; }
  std::span<T> all() const { return {data_, size_}; }
  size_t size() const { return size_; }

 private:
  T* data_;
  size_t size_;
};

uint64_t physical_memory();

// Memory that forked processes share and whose size can change, at an address that does not.
class ReservedMemory {
 public:
  ReservedMemory();
  ReservedMemory(const ReservedMemory&) = delete;
  ReservedMemory& operator=(const ReservedMemory&) = delete;
  ~ReservedMemory() { unmap_shared(data_, most_bytes_); }

  explicit operator bool() const { return data_ != nullptr; }
  void* data() const { return data_; }

  // Gives back what it holds and takes this much, with any contents. Fails if there is not enough.
  bool renew(size_t bytes) const;

 private:
  size_t most_bytes_;
  void* data_ = nullptr;
};

// A mutex in shared memory that outlives a process killed while holding it.
class SharedMutex {
 public:
  // Call before use, while no other process can hold it.
  void reset();
  void lock();
  void unlock();

  // Whether a holder has died since `reset`, perhaps halfway through a change. Hold the lock.
  bool abandoned() const { return abandoned_; }
  // The same, without the lock, for when no other process is running.
  bool was_left_locked();

 private:
  pthread_mutex_t mutex_;
  bool abandoned_;
};

}  // namespace cistern::cache
