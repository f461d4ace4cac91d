// A file that holds cached pages.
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

// The file of each side. Between runs of the server only the first holds anything.
inline constexpr std::array<const char*, 2> kPagesFiles = {"pages", "pages2"};

// Methods that return false set errno.
class Device {
 public:
  // Has no file.
  Device() = default;

  // Opens the file, or makes an empty one.
  static Result<Device> open(const Folder& folder, Side side);

  // The header has the file's first page to itself.
  static constexpr size_t offset_of(uint64_t position) { return (position + 1) * kPageSize; }

  int fd() const { return fd_.get(); }

  // From the header, or 0 if the file is not whole and of this version. The identity is chosen at
  // random by `format`, and ties a saved index to the file.
  uint64_t capacity() const;
  uint64_t identity() const;

  // Discards the contents. The new pages take no space until they are written or reserved.
  bool format(uint64_t capacity) const;
  bool reserve(uint64_t capacity) const;
  // Frees the space from `position` on.
  bool cut(uint64_t position) const;
  bool clear() const;
  bool sync() const;

 private:
  explicit Device(Fd fd) : fd_(std::move(fd)) {}

  Fd fd_;
};

}  // namespace cistern::cache
