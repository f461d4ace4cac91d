#pragma once

#include <expected>
#include <string>
#include <utility>

namespace cistern {

// The `pidfile`. It is removed on destruction, unless another process has taken it over.
class PidFile {
 public:
  PidFile() = default;  // no file
  PidFile(PidFile&& other) noexcept : path_(std::exchange(other.path_, {})) {}
  PidFile& operator=(PidFile&& other) noexcept {
    path_.swap(other.path_);
    return *this;
  }
  ~PidFile();

  // Writes our pid, so call it after daemonizing. Fails if the file names another live process; a
  // stale file is replaced. An empty path gives no file.
  static std::expected<PidFile, std::string> create(const std::string& path);

  // The same, whoever the file names: for the new process of an online restart.
  static std::expected<PidFile, std::string> take_over(const std::string& path);

 private:
  std::string path_;
};

}  // namespace cistern
