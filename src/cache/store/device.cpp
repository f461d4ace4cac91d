#include "cache/store/device.h"

#include <fcntl.h>
#include <sys/random.h>
#include <sys/stat.h>
#include <unistd.h>
#include <xxhash.h>

#include <cerrno>
#include <optional>

namespace cistern::cache {
namespace {

constexpr const char* kPagesFile = "pages";
constexpr std::array<char, 8> kPagesMagic = {'C', 'I', 'S', 'T', 'P', 'A', 'G', 'E'};

// Has the file's first page to itself.
struct PagesHeader {
  std::array<char, 8> magic = kPagesMagic;
  uint32_t version = kFormatVersion;
  uint32_t page_size = kPageSize;
  uint64_t capacity = 0;
  uint64_t identity = 0;
};

size_t offset_of(uint64_t position) { return (position + 1) * kPageSize; }

std::optional<PagesHeader> read_pages_header(const Fd& fd) {
  PagesHeader header;
  struct stat status{};
  const bool usable = fd && read_at(fd.get(), std::as_writable_bytes(std::span(&header, 1)), 0) &&
                      header.magic == kPagesMagic && header.version == kFormatVersion &&
                      header.page_size == kPageSize && fstat(fd.get(), &status) == 0 &&
                      (status.st_mode & (S_IRWXG | S_IRWXO)) == 0 &&
                      static_cast<size_t>(status.st_size) / kPageSize - 1 == header.capacity;
  return usable ? std::optional(header) : std::nullopt;
}

bool reserve(const Fd& fd, off_t bytes) {
  if (fallocate(fd.get(), 0, 0, bytes) == 0) return true;
  return errno == EOPNOTSUPP && ftruncate(fd.get(), bytes) == 0;
}

Result<Fd> create_pages_file(const Folder& folder, PagesHeader& header) {
  Device::remove(folder);
  // Finding this out from fallocate would fill the disk for a moment, under its other users.
  if (offset_of(header.capacity) > folder.free_bytes()) {
    errno = ENOSPC;
    return system_failure("allocate", folder.path_of(kPagesFile));
  }
  Fd fd = folder.open_file(kPagesFile, O_RDWR | O_CREAT | O_EXCL);
  if (!fd) return system_failure("create", folder.path_of(kPagesFile));
  if (getentropy(&header.identity, sizeof header.identity) != 0 ||
      !reserve(fd, static_cast<off_t>(offset_of(header.capacity))) ||
      !write_at(fd.get(), std::as_bytes(std::span(&header, 1)), 0)) {
    auto failure = system_failure("allocate", folder.path_of(kPagesFile));
    Device::remove(folder);  // A failed fallocate keeps what it got.
    return failure;
  }
  return fd;
}

}  // namespace

uint32_t page_checksum(const PageKey& key, const Page& page) {
  return static_cast<uint32_t>(XXH3_64bits_withSeed(page.bytes.data(), kPageSize, hash(key)));
}

uint64_t Device::existing_capacity(const Folder& folder) {
  const auto header = read_pages_header(folder.open_file(kPagesFile, O_RDONLY));
  return header ? header->capacity : 0;
}

void Device::remove(const Folder& folder) { unlinkat(folder.fd(), kPagesFile, 0); }

Result<Device> Device::open(const Folder& folder, uint64_t capacity) {
  Fd fd = folder.open_file(kPagesFile, O_RDWR);
  auto header = read_pages_header(fd);
  if (!header || header->capacity != capacity) {
    fd = Fd();  // An open file would keep its space.
    header = PagesHeader{.capacity = capacity};
    auto created = create_pages_file(folder, *header);
    if (!created) return std::unexpected(created.error());
    fd = std::move(*created);
  }
  // A second copy in the OS page cache would waste memory. Where the file system has no direct
  // I/O this fails, and buffered I/O serves as well.
  fcntl(fd.get(), F_SETFL, O_DIRECT);
  return Device(std::move(fd), header->identity);
}

bool Device::read(uint64_t position, std::span<Page> pages) const {
  return read_at(fd_.get(), std::as_writable_bytes(pages), offset_of(position));
}

bool Device::write(uint64_t position, std::span<const Page> pages) const {
  return write_at(fd_.get(), std::as_bytes(pages), offset_of(position));
}

bool Device::sync() const { return fdatasync(fd_.get()) == 0; }

}  // namespace cistern::cache
