// The cache's private folder on the local disk.
#pragma once

#include <cstdint>

#include "cache/store/system.h"

namespace cistern::cache {

// The version of every file in the folder. Files of any other version are discarded.
inline constexpr uint32_t kFormatVersion = 1;

class Folder {
 public:
  // Makes `directory`/cistern_cache if need be, and locks it against other servers.
  static Result<Folder> open(const std::string& directory);

  // Stands for no folder: nothing can be made in it.
  Folder() = default;
  explicit operator bool() const { return static_cast<bool>(fd_); }

  int fd() const { return fd_.get(); }
  std::string path_of(std::string_view name) const { return path_ + "/" + std::string(name); }
  uint64_t free_bytes() const;

  // Opens a file that only its owner can read, and never through a link.
  Fd open_file(const char* name, int flags) const;

  // Removes every file whose name starts with `prefix`.
  void remove_files(std::string_view prefix) const;

  // Forked processes share the lock, so it would otherwise last until the last of them is gone.
  void unlock() const;

 private:
  Folder(std::string path, Fd fd) : path_(std::move(path)), fd_(std::move(fd)) {}

  std::string path_;
  Fd fd_;
};

}  // namespace cistern::cache
