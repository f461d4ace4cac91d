#include "cache/extension/control_file.h"

#include <fcntl.h>
#include <unistd.h>

#include "cache/extension/server.h"

extern "C" {
#include <catalog/pg_control.h>
}

namespace cistern::cache {

Result<ControlFile> ControlFile::read() {
  constexpr const char* kPath = "global/pg_control";
  ControlFileData data{};
  const auto bytes = std::as_writable_bytes(std::span(&data, 1));
  const Fd fd(open(kPath, O_RDONLY | O_CLOEXEC));
  if (!fd || !read_at(fd.get(), bytes, 0)) return system_failure("read", kPath);
  // CRC32C would not do for the hash: the data ends in its own, so the result is a constant.
  return ControlFile{
      .hash = hash_bytes(bytes),
      .checkpoint_redo = data.checkPointCopy.redo,
      .shut_down = data.state == DB_SHUTDOWNED || data.state == DB_SHUTDOWNED_IN_RECOVERY,
      .all_synced = data.state == DB_SHUTDOWNED};
}

ClusterState ControlFile::describe(const Layout& layout, Sync sync) const {
  const auto stamp = [&layout, sync](const Segment& segment) -> std::optional<FileStamp> {
    const Path path = layout.path_of(segment);
    if (sync == Sync::EachFileStamped) {
      const Fd fd(open(path.data(), O_RDWR | O_CLOEXEC));
      if (!fd || fdatasync(fd.get()) != 0) return std::nullopt;
    }
    return FileStamp::of(path.data());
  };
  return {hash, current_boot_hash(), shut_down, stamp};
}

}  // namespace cistern::cache
