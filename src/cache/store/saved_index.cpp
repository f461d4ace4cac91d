#include "cache/store/saved_index.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>
#include <xxhash.h>

#include <algorithm>
#include <cerrno>
#include <cstdio>
#include <unordered_set>
#include <vector>

namespace cistern::cache {
namespace {

constexpr const char* kIndexFile = "index";
constexpr std::array<char, 8> kIndexMagic = {'C', 'I', 'S', 'T', 'I', 'N', 'D', 'X'};

// The file is this header, the slots, and one ManifestEntry for each segment with cached pages.
struct IndexHeader {
  std::array<char, 8> magic = kIndexMagic;
  uint32_t version = kFormatVersion;
  uint32_t shut_down = 0;
  uint64_t device_identity = 0;
  uint64_t control_hash = 0;
  uint64_t boot_hash = 0;
  uint64_t manifest_size = 0;
  uint64_t checksum = 0;  // Of the whole file, with zero in this field.
};

struct ManifestEntry {
  Segment segment;
  uint32_t padding = 0;
  FileStamp stamp;
};

using Manifest = std::vector<ManifestEntry>;
using SegmentSet =
    std::unordered_set<Segment, decltype([](const Segment& segment) { return hash(segment); })>;

const Device& device_of(Store& store) { return store.disk().device(store.index().side()); }

uint64_t file_checksum(IndexHeader header, std::span<const Slot> slots, const Manifest& manifest) {
  header.checksum = 0;
  uint64_t checksum = hash_bytes(std::as_bytes(std::span(&header, 1)));
  checksum = mix(checksum, hash_bytes(std::as_bytes(slots)));
  return mix(checksum, hash_bytes(std::as_bytes(std::span(manifest))));
}

Manifest make_manifest(Index& index, const ClusterState& cluster) {
  SegmentSet segments;
  for (const Slot& slot : index.slots()) {
    if (slot.state == SlotState::Valid) segments.insert(slot.key().segment());
  }
  Manifest manifest;
  for (const Segment& segment : segments) {
    if (auto stamp = cluster.stamp(segment)) manifest.push_back({segment, 0, *stamp});
  }
  return manifest;
}

// Reads the slots straight into the index; on failure they hold anything.
Result<Manifest> read_index(const Fd& fd, Store& store, const ClusterState& cluster) {
  const auto refuse = [](const char* reason) { return std::unexpected<std::string>(reason); };
  constexpr const char* kDamaged = "the saved index is damaged";

  IndexHeader header;
  if (!read_at(fd.get(), std::as_writable_bytes(std::span(&header, 1)), 0)) return refuse(kDamaged);
  if (header.magic != kIndexMagic) return refuse(kDamaged);
  if (header.version != kFormatVersion) return refuse("the saved index has an unknown format");
  if (header.device_identity != device_of(store).identity()) {
    return refuse("the file of pages was damaged or replaced");
  }
  if (header.control_hash != cluster.control_hash) {
    return refuse("pg_control has changed since the index was saved");
  }
  if (!header.shut_down && header.boot_hash != cluster.boot_hash) {
    return refuse("the machine has restarted since an unclean stop");
  }

  const std::span<Slot> slots = store.index().slots();
  if (header.manifest_size > slots.size()) return refuse(kDamaged);
  Manifest manifest(header.manifest_size);
  if (!read_at(fd.get(), std::as_writable_bytes(slots), sizeof header) ||
      !read_at(fd.get(), std::as_writable_bytes(std::span(manifest)),
               sizeof header + slots.size_bytes()) ||
      file_checksum(header, slots, manifest) != header.checksum) {
    std::ranges::fill(slots, Slot{});
    return refuse(kDamaged);
  }
  return manifest;
}

// Returns the number of files that changed.
size_t keep_unchanged_files(Index& index, const Manifest& manifest, const ClusterState& cluster) {
  SegmentSet unchanged;
  for (const ManifestEntry& entry : manifest) {
    if (cluster.stamp(entry.segment) == entry.stamp) unchanged.insert(entry.segment);
  }
  index.keep_only([&](const PageKey& key) { return unchanged.contains(key.segment()); });
  return manifest.size() - unchanged.size();
}

}  // namespace

std::optional<FileStamp> FileStamp::of(const char* path) {
  struct stat status{};
  if (stat(path, &status) != 0) return std::nullopt;
  return FileStamp{status.st_ino, status.st_size, status.st_ctim.tv_sec, status.st_ctim.tv_nsec};
}

uint64_t hash_bytes(std::span<const std::byte> bytes) {
  return XXH3_64bits(bytes.data(), bytes.size());
}

uint64_t current_boot_hash() {
  std::array<std::byte, 36> id{};
  const Fd fd(open("/proc/sys/kernel/random/boot_id", O_RDONLY | O_CLOEXEC));
  // When the boot cannot be told, a random answer makes it a different one.
  if (!fd || !read_at(fd.get(), id, 0)) std::ignore = getentropy(id.data(), id.size());
  return hash_bytes(id);
}

Result<void> save_index(const Folder& folder, Store& store, const ClusterState& cluster) {
  const char* name = kPagesFiles[store.index().side()];
  if (!device_of(store).sync()) return system_failure("sync", folder.path_of(name));
  if (renameat(folder.fd(), name, folder.fd(), kPagesFiles[0]) != 0) {
    return system_failure("rename", folder.path_of(name));
  }
  unlinkat(folder.fd(), kPagesFiles[1], 0);

  const std::span<const Slot> slots = store.index().slots();
  const Manifest manifest = make_manifest(store.index(), cluster);
  IndexHeader header{.shut_down = cluster.shut_down,
                     .device_identity = device_of(store).identity(),
                     .control_hash = cluster.control_hash,
                     .boot_hash = cluster.boot_hash,
                     .manifest_size = manifest.size()};
  header.checksum = file_checksum(header, slots, manifest);

  // A save that is cut short fails its checksum, so it needs no temporary name.
  const Fd fd = folder.open_file(kIndexFile, O_WRONLY | O_CREAT | O_TRUNC);
  if (!fd || !write_at(fd.get(), std::as_bytes(std::span(&header, 1)), 0) ||
      !write_at(fd.get(), std::as_bytes(slots), sizeof header) ||
      !write_at(fd.get(), std::as_bytes(std::span(manifest)), sizeof header + slots.size_bytes()) ||
      fsync(fd.get()) != 0 || fsync(folder.fd()) != 0) {
    return system_failure("write", folder.path_of(kIndexFile));
  }
  return {};
}

Result<LoadOutcome> load_index(const Folder& folder, Store& store, const ClusterState& cluster) {
  const Fd fd = folder.open_file(kIndexFile, O_RDONLY);
  if ((unlinkat(folder.fd(), kIndexFile, 0) != 0 && errno != ENOENT) || fsync(folder.fd()) != 0) {
    return system_failure("remove", folder.path_of(kIndexFile));
  }
  if (!fd) return LoadOutcome{.discarded_because = "no index was saved"};

  const auto manifest = read_index(fd, store, cluster);
  if (!manifest) return LoadOutcome{.discarded_because = manifest.error()};
  store.recover(std::nullopt);
  return LoadOutcome{.changed_files = keep_unchanged_files(store.index(), *manifest, cluster)};
}

}  // namespace cistern::cache
