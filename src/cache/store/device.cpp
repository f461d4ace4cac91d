#include "cache/store/device.h"

#include <fcntl.h>
#include <sys/random.h>
#include <sys/stat.h>
#include <unistd.h>
#include <xxhash.h>

// The same hashes with the processor's widest vectors, where the library was built with them.
#if defined(__x86_64__) && __has_include(<xxh_x86dispatch.h>)
#include <xxh_x86dispatch.h>
#endif

#include <cerrno>
#include <cstring>

namespace cistern::cache {
namespace {

constexpr std::array<char, 8> kPagesMagic = {'C', 'I', 'S', 'T', 'P', 'A', 'G', 'E'};

struct PagesHeader {
  std::array<char, 8> magic = kPagesMagic;
  uint32_t version = kFormatVersion;
  uint32_t page_size = kPageSize;
  uint64_t capacity = 0;
  uint64_t identity = 0;
};

// Has no capacity if the file is unusable.
PagesHeader read_pages_header(int fd) {
  Page page;
  struct stat status{};
  if (fstat(fd, &status) != 0 || !read_at(fd, page.bytes, 0)) return {};
  PagesHeader header;
  std::memcpy(&header, page.bytes.data(), sizeof header);
  const bool usable = header.magic == kPagesMagic && header.version == kFormatVersion &&
                      header.page_size == kPageSize &&
                      static_cast<size_t>(status.st_size) / kPageSize - 1 == header.capacity;
  return usable ? header : PagesHeader{};
}

}  // namespace

uint32_t page_checksum(const PageKey& key, const Page& page) {
  return static_cast<uint32_t>(XXH3_64bits_withSeed(page.bytes.data(), kPageSize, hash(key)));
}

Result<Device> Device::open(const Folder& folder, Side side) {
  const char* name = kPagesFiles[side];
  Fd fd = folder.open_file(name, O_RDWR);
  struct stat status{};
  if (!fd || fstat(fd.get(), &status) != 0 || (status.st_mode & (S_IRWXG | S_IRWXO)) != 0) {
    unlinkat(folder.fd(), name, 0);
    fd = folder.open_file(name, O_RDWR | O_CREAT | O_EXCL);
    if (!fd) return system_failure("create", folder.path_of(name));
  }
  // A second copy in the OS page cache would waste memory. Where the file system has no direct
  // I/O this fails, and buffered I/O serves as well.
  fcntl(fd.get(), F_SETFL, O_DIRECT);
  return Device(std::move(fd));
}

uint64_t Device::capacity() const { return read_pages_header(fd()).capacity; }

uint64_t Device::identity() const { return read_pages_header(fd()).identity; }

bool Device::format(uint64_t capacity) const {
  PagesHeader header{.capacity = capacity};
  if (getentropy(&header.identity, sizeof header.identity) != 0) return false;
  Page page{};
  std::memcpy(page.bytes.data(), &header, sizeof header);
  return clear() && write_at(fd(), page.bytes, 0) && cut(capacity);
}

bool Device::reserve(uint64_t capacity) const {
  return fallocate(fd(), 0, 0, static_cast<off_t>(offset_of(capacity))) == 0 || errno == EOPNOTSUPP;
}

bool Device::cut(uint64_t position) const {
  return ftruncate(fd(), static_cast<off_t>(offset_of(position))) == 0;
}

bool Device::clear() const { return ftruncate(fd(), 0) == 0; }

bool Device::sync() const { return fdatasync(fd()) == 0; }

}  // namespace cistern::cache
