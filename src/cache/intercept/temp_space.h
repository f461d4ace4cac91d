// Keeps spill files and temporary tables on the local disk.
//
// The server's own file stays in the data directory, empty and marked, and its descriptor is
// pointed at a twin in the cache's folder. So the data directory holds no link to a disk that may
// vanish, and the server lists and cleans up its files as ever. A twin that outgrows the limit or
// the disk is moved into the server's file. That is safe because the server never lets one process
// write a temporary file while another has it open.
#pragma once

#include <sys/stat.h>

#include <atomic>

#include "cache/intercept/host.h"
#include "cache/intercept/paths.h"

namespace cistern::cache {

// A descriptor that points at a twin.
struct TempFile {
  Path path;  // The server's name for it.
  uint64_t size = 0;
};

// Methods that return false or -1 set errno.
class TempSpace {
 public:
  // Lives in zeroed shared memory.
  struct Counters {
    std::atomic<int64_t> used;  // Bytes.
    std::atomic<uint64_t> overflows;
  };

  TempSpace(const Folder& folder, Counters& counters, Health& health, Host& host)
      : folder_(folder), counters_(counters), health_(health), host_(host) {}

  static void remove_twins(const Folder& folder);
  static bool has_twin(const char* path);

  // As open(2). Sets `file` if the descriptor points at a twin.
  int open(const char* path, int flags, mode_t mode, std::optional<TempFile>& file);

  // Counts the twin as reaching `end`, if the limit allows.
  bool grow(TempFile& file, uint64_t end);
  // Corrects the count after a write or truncation that may have left another size.
  void measure(int fd, TempFile& file);
  // Moves the contents to the server's file, and points `fd` there.
  bool move_to_storage(int fd, const TempFile& file);
  void record_error(int error);

  // For paths; these do nothing if there is no twin.
  void remove_twin(const char* path);
  void correct_size(const char* path, struct stat& status) const;

  // Only while no other process is running.
  void clear();

 private:
  Fd create_twin(const char* path, int fd, mode_t mode);
  Fd open_twin(const char* path, int access);

  const Folder& folder_;
  Counters& counters_;
  Health& health_;
  Host& host_;
};

}  // namespace cistern::cache
