#include "cache/store/folder.h"

#include <dirent.h>
#include <fcntl.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <sys/statvfs.h>
#include <unistd.h>

#include <cerrno>

namespace cistern::cache {

Result<Folder> Folder::open(const std::string& directory) {
  std::string path = directory + "/cistern_cache";
  for (const std::string& level : {directory, path}) {
    if (mkdir(level.c_str(), S_IRWXU) != 0 && errno != EEXIST) {
      return system_failure("create directory", level);
    }
  }
  Fd fd(::open(path.c_str(), O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC));
  struct stat status{};
  if (!fd || fstat(fd.get(), &status) != 0) return system_failure("open directory", path);
  if (status.st_uid != geteuid()) {
    return std::unexpected("directory \"" + path + "\" belongs to another user");
  }
  if (flock(fd.get(), LOCK_EX | LOCK_NB) != 0) {
    if (errno != EWOULDBLOCK) return system_failure("lock directory", path);
    return std::unexpected("directory \"" + path + "\" is in use by another server");
  }
  if (fchmod(fd.get(), S_IRWXU) != 0) return system_failure("set permissions of", path);
  return Folder(std::move(path), std::move(fd));
}

uint64_t Folder::free_bytes() const {
  struct statvfs disk{};
  return fstatvfs(fd(), &disk) == 0 ? disk.f_bavail * disk.f_frsize : 0;
}

Fd Folder::open_file(const char* name, int flags) const {
  return Fd(openat(fd(), name, flags | O_NOFOLLOW | O_CLOEXEC, S_IRUSR | S_IWUSR));
}

void Folder::remove_files(std::string_view prefix) const {
  Fd listed = open_file(".", O_RDONLY | O_DIRECTORY);
  DIR* listing = listed ? fdopendir(listed.get()) : nullptr;
  if (listing == nullptr) return;
  listed.release();
  while (const dirent* entry = readdir(listing)) {
    if (std::string_view(entry->d_name).starts_with(prefix)) unlinkat(fd(), entry->d_name, 0);
  }
  closedir(listing);
}

void Folder::unlock() const { flock(fd(), LOCK_UN); }

}  // namespace cistern::cache
