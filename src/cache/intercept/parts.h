// Reads and writes in several parts, straight to libc.
#pragma once

#include <sys/uio.h>
#include <unistd.h>

#include <span>

namespace cistern::cache {

inline size_t total_length(std::span<const iovec> parts) {
  size_t length = 0;
  for (const iovec& part : parts) length += part.iov_len;
  return length;
}

// As preadv and pwritev. A single part gets the simpler call, as the server itself would make.
inline ssize_t read_parts(int fd, std::span<const iovec> parts, off_t offset) {
  if (parts.size() == 1) return ::pread(fd, parts[0].iov_base, parts[0].iov_len, offset);
  return ::preadv(fd, parts.data(), static_cast<int>(parts.size()), offset);
}

inline ssize_t write_parts(int fd, std::span<const iovec> parts, off_t offset) {
  if (parts.size() == 1) return ::pwrite(fd, parts[0].iov_base, parts[0].iov_len, offset);
  return ::pwritev(fd, parts.data(), static_cast<int>(parts.size()), offset);
}

}  // namespace cistern::cache
