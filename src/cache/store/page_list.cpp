#include "cache/store/page_list.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <cstdio>

#include "cache/store/key_batch.h"

namespace cistern::cache {
namespace {

constexpr const char* kListFile = "/cistern_cache.list";
// Backups leave out files whose names begin so.
constexpr const char* kUnfinishedListFile = "/pgsql_tmp.cistern_cache.list";
constexpr std::array<char, 8> kListMagic = {'C', 'I', 'S', 'T', 'L', 'I', 'S', 'T'};
constexpr uint32_t kListVersion = 1;
constexpr uint64_t kExtentsPerRead = 4096;

// The extents follow it.
struct ListHeader {
  std::array<char, 8> magic = kListMagic;
  uint32_t version = kListVersion;
  uint32_t levels = 0;
  uint64_t extents = 0;
};

size_t offset_of_extent(uint64_t number) { return sizeof(ListHeader) + number * sizeof(Extent); }

std::vector<Extent> extents_of(std::span<const PageRun> sorted_runs, const Heat& heat) {
  std::vector<Extent> extents;
  for (const PageRun& run : sorted_runs) {
    for (uint32_t at = 0; at < run.count; ++at) {
      const uint32_t block = run.first.block + at;
      const PageKey first{run.first.fork, block - block % kExtentPages};
      if (extents.empty() || extents.back().first != first) {
        extents.push_back({first, 0, heat.level(first)});
      }
      extents.back().pages |= 1U << block % kExtentPages;
    }
  }
  return extents;
}

}  // namespace

Result<ListWriter> ListWriter::create(const std::string& directory) {
  const std::string path = directory + kUnfinishedListFile;
  // The server's umask decides whether its group may read, as for its own files.
  Fd fd(open(path.c_str(), O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, S_IRUSR | S_IWUSR | S_IRGRP));
  if (!fd) return system_failure("create", path);
  return ListWriter(directory, std::move(fd));
}

Result<bool> ListWriter::step(Index& index, const Heat& heat) {
  const std::string path = directory_ + kUnfinishedListFile;
  const auto fail = [&] {
    auto failure = system_failure("write", path);
    unlink(path.c_str());
    return failure;
  };
  const KeyBatch batch = KeyBatch::collect(index, next_set_);
  const std::vector<Extent> extents = extents_of(batch.runs, heat);
  if (!write_at(fd_.get(), std::as_bytes(std::span(extents)), offset_of_extent(extents_))) {
    return fail();
  }
  for (const Extent& extent : extents) levels_ |= 1U << extent.level;
  extents_ += extents.size();
  next_set_ = batch.next_set;
  if (next_set_ < batch.set_count) return false;

  const ListHeader header{.levels = levels_, .extents = extents_};
  if (!write_at(fd_.get(), std::as_bytes(std::span(&header, 1)), 0) || fdatasync(fd_.get()) != 0 ||
      rename(path.c_str(), (directory_ + kListFile).c_str()) != 0) {
    return fail();
  }
  return true;
}

Result<ListReader> ListReader::open(const std::string& directory) {
  ListReader reader;
  reader.path_ = directory + kListFile;
  reader.fd_ = Fd(::open(reader.path_.c_str(), O_RDONLY | O_CLOEXEC));
  if (!reader.fd_ && errno == ENOENT) return reader;
  struct stat status{};
  if (!reader.fd_ || fstat(reader.fd_.get(), &status) != 0) {
    return system_failure("open", reader.path_);
  }
  ListHeader header;
  if (!read_at(reader.fd_.get(), std::as_writable_bytes(std::span(&header, 1)), 0) ||
      header.magic != kListMagic || header.version != kListVersion ||
      header.levels >= 2U << Heat::kHighestLevel ||
      header.extents != (status.st_size - sizeof header) / sizeof(Extent)) {
    return std::unexpected("\"" + reader.path_ + "\" is damaged or has an unknown format");
  }
  reader.extents_ = header.extents;
  reader.levels_ = header.levels;
  return reader;
}

Result<std::vector<Extent>> ListReader::next() {
  if (done()) return {};
  const uint32_t level = std::bit_width(levels_) - 1;
  std::vector<Extent> extents(std::min(kExtentsPerRead, extents_ - position_));
  if (!read_at(fd_.get(), std::as_writable_bytes(std::span(extents)),
               offset_of_extent(position_))) {
    return system_failure("read", path_);
  }
  position_ += extents.size();
  if (position_ == extents_) {
    position_ = 0;
    levels_ ^= 1U << level;
  }
  std::erase_if(extents, [&](const Extent& extent) {
    return extent.level != level || extent.first.fork.number >= kForkCount ||
           extent.first.block % kExtentPages != 0;
  });
  return extents;
}

}  // namespace cistern::cache
