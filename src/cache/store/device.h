// The file that holds the cached pages.
#pragma once

#include <array>

#include "cache/store/folder.h"
#include "cache/store/key.h"

namespace cistern::cache {

// Aligned for direct I/O.
struct alignas(4096) Page {
  std::array<std::byte, kPageSize> bytes;
};

// Seeded with the key, so that an intact page in the wrong place fails too.
uint32_t page_checksum(const PageKey& key, const Page& page);

class Device {
 public:
  // The capacity in pages of the folder's existing file, or 0.
  static uint64_t existing_capacity(const Folder& folder);

  static void remove(const Folder& folder);

  // Keeps an existing file of this version and capacity. Otherwise makes one and reserves its
  // space.
  static Result<Device> open(const Folder& folder, uint64_t capacity);

  // Chosen at random when the file is made; ties a saved index to it.
  uint64_t identity() const { return identity_; }

  // These return false with errno set.
  bool read(uint64_t position, std::span<Page> pages) const;
  bool write(uint64_t position, std::span<const Page> pages) const;
  bool sync() const;

 private:
  Device(Fd fd, uint64_t identity) : fd_(std::move(fd)), identity_(identity) {}

  Fd fd_;
  uint64_t identity_;
};

}  // namespace cistern::cache
