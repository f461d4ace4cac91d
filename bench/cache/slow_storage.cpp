// A FUSE file system that behaves like network block storage: it passes every call to a folder,
// but each read and write takes a set time, and there may be a cap on their rate. As with a block
// device, the kernel's page cache, read-ahead and write-back sit in front of it.
//
// Usage: slow_storage FOLDER DELAY_MICROSECONDS FUSE_ARGUMENTS...
// Standard input takes "cap N", in operations a second (0 lifts it), and "delay MICROSECONDS". A
// new delay also applies to the operations that are waiting. Each command is answered with a line.

#define FUSE_USE_VERSION 31

#include <dirent.h>
#include <fuse.h>
#include <sys/prctl.h>
#include <sys/statvfs.h>
#include <unistd.h>

#include <algorithm>
#include <atomic>
#include <cerrno>
#include <chrono>
#include <iostream>
#include <mutex>
#include <string>
#include <thread>

namespace {

using Clock = std::chrono::steady_clock;

class Throttle {
 public:
  explicit Throttle(Clock::duration delay) : delay_(delay) {}

  void set_cap(int per_second) {
    const std::lock_guard lock(mutex_);
    spacing_ = per_second > 0 ? Clock::duration(std::chrono::seconds(1)) / per_second
                              : Clock::duration::zero();
  }

  void set_delay(Clock::duration delay) { delay_ = delay; }

  // When an operation that arrives now counts as begun.
  Clock::time_point admit() {
    const std::lock_guard lock(mutex_);
    last_start_ = std::max(Clock::now(), last_start_ + spacing_);
    return last_start_;
  }

  void wait_out(Clock::time_point start) const {
    while (Clock::now() < start + delay_.load()) {
      std::this_thread::sleep_until(
          std::min(start + delay_.load(), Clock::now() + std::chrono::milliseconds(50)));
    }
  }

 private:
  std::mutex mutex_;
  std::atomic<Clock::duration> delay_;
  Clock::duration spacing_{};
  Clock::time_point last_start_;
};

std::string folder;
Throttle* throttle = nullptr;

int result_of(ssize_t result) { return result < 0 ? -errno : static_cast<int>(result); }

int descriptor(const fuse_file_info* file) { return static_cast<int>(file->fh); }

template <typename Operation>
int slowly(Operation operation) {
  const auto start = throttle->admit();
  const int result = result_of(operation());
  throttle->wait_out(start);
  return result;
}

void* initialize(fuse_conn_info* connection, fuse_config* config) {
  connection->want |= FUSE_CAP_WRITEBACK_CACHE;
  connection->want &= ~FUSE_CAP_AUTO_INVAL_DATA;
  connection->max_background = connection->congestion_threshold = 64;
  config->use_ino = config->kernel_cache = config->hard_remove = 1;
  config->attr_timeout = config->entry_timeout = 3600;
  return nullptr;
}

int create_file(const char* path, mode_t mode, fuse_file_info* file) {
  // With write-back, the kernel reads even a file that was opened only for writing.
  const int flags = (file->flags & ~(O_ACCMODE | O_APPEND | O_DIRECT)) | O_RDWR;
  const int fd = open((folder + path).c_str(), flags, mode);
  file->fh = fd;
  return fd < 0 ? -errno : 0;
}

int list_folder(const char* path, void* entries, fuse_fill_dir_t add, off_t /*offset*/,
                fuse_file_info* /*file*/, fuse_readdir_flags /*flags*/) {
  DIR* listing = opendir((folder + path).c_str());
  if (listing == nullptr) return -errno;
  while (const dirent* entry = readdir(listing)) add(entries, entry->d_name, nullptr, 0, {});
  return result_of(closedir(listing));
}

fuse_operations make_operations() {
  fuse_operations calls{};
  calls.init = initialize;
  calls.create = create_file;
  calls.readdir = list_folder;
  calls.open = [](const char* path, fuse_file_info* file) { return create_file(path, 0, file); };
  calls.release = [](const char*, fuse_file_info* file) {
    return result_of(close(descriptor(file)));
  };
  calls.getattr = [](const char* path, struct stat* status, fuse_file_info* file) {
    return result_of(file ? fstat(descriptor(file), status)
                          : lstat((folder + path).c_str(), status));
  };
  calls.truncate = [](const char* path, off_t size, fuse_file_info* file) {
    return result_of(file ? ftruncate(descriptor(file), size)
                          : truncate((folder + path).c_str(), size));
  };
  calls.chmod = [](const char* path, mode_t mode, fuse_file_info* file) {
    return result_of(file ? fchmod(descriptor(file), mode) : chmod((folder + path).c_str(), mode));
  };
  calls.statfs = [](const char*, struct statvfs* status) {
    return result_of(statvfs(folder.c_str(), status));
  };
  calls.rmdir = [](const char* path) { return result_of(rmdir((folder + path).c_str())); };
  calls.utimens = [](const char*, const timespec*, fuse_file_info*) { return 0; };
  calls.unlink = [](const char* path) { return result_of(unlink((folder + path).c_str())); };
  calls.mkdir = [](const char* path, mode_t mode) {
    return result_of(mkdir((folder + path).c_str(), mode));
  };
  calls.rename = [](const char* from, const char* to, unsigned) {
    return result_of(rename((folder + from).c_str(), (folder + to).c_str()));
  };
  calls.read = [](const char*, char* bytes, size_t size, off_t offset, fuse_file_info* file) {
    return slowly([&] { return pread(descriptor(file), bytes, size, offset); });
  };
  calls.write = [](const char*, const char* bytes, size_t size, off_t offset,
                   fuse_file_info* file) {
    return slowly([&] { return pwrite(descriptor(file), bytes, size, offset); });
  };
  return calls;
}

}  // namespace

int main(int argc, char** argv) {
  if (argc < 4) {
    std::cerr << "usage: slow_storage FOLDER DELAY_MICROSECONDS FUSE_ARGUMENTS...\n";
    return 2;
  }
  prctl(PR_SET_TIMERSLACK, 1);  // The default would add 50 microseconds to each delay.
  folder = argv[1];
  static Throttle shared_throttle(std::chrono::microseconds(std::stol(argv[2])));
  throttle = &shared_throttle;
  std::thread([] {
    std::string command;
    for (int value = 0; std::cin >> command >> value; std::cout << "done\n" << std::flush) {
      if (command == "cap") throttle->set_cap(value);
      if (command == "delay") throttle->set_delay(std::chrono::microseconds(value));
    }
  }).detach();

  const fuse_operations calls = make_operations();
  argv[2] = argv[0];
  _exit(fuse_main(argc - 2, argv + 2, &calls, nullptr));  // exit would wait for standard input.
}
