#include "insights/logs/follower.h"

#include <fcntl.h>
#include <fmt/core.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <cstring>
#include <ctime>
#include <tuple>
#include <vector>

namespace cistern::insights {

Result<> LogFollower::poll() {
  if (file_) drain();
  const auto path = current_path();
  if (!path) return failure(path.error());
  struct stat info{};
  if (stat(path->c_str(), &info) == 0 && !S_ISREG(info.st_mode)) {
    return failure(fmt::format("cannot follow {}: it is not a regular file", path->string()));
  }
  Fd file(open(path->c_str(), O_RDONLY | O_CLOEXEC));
  if (!file || fstat(file.get(), &info) != 0) {
    return failure(fmt::format("cannot read {}: {}", path->string(), std::strerror(errno)));
  }
  const std::pair identity(info.st_dev, info.st_ino);
  if (file_ && identity == identity_ && info.st_size >= position_) return {};

  // The first file's past is not news, and a file that we return to is not read twice. One that
  // is new or truncated is read whole.
  if (left_at_.size() > 16) left_at_.clear();
  left_at_[file_ ? identity_ : identity] = file_ ? position_ : info.st_size;
  const auto earlier = left_at_.find(identity);
  position_ = earlier != left_at_.end() && earlier->second <= info.st_size ? earlier->second : 0;
  if (parser_) parser_->end_plan();
  file_ = std::move(file);
  identity_ = identity;
  parser_ = std::make_unique<LogParser>(sink_, prefix_, std::time(nullptr), on_plan_);
  drain();
  return {};
}

// With several formats in log_destination each gets every entry, so only one kind is followed:
// the richest of those written lately. A pooler's log may lie in the same folder.
Result<std::filesystem::path> LogFollower::current_path() const {
  namespace fs = std::filesystem;
  std::error_code error;
  if (!fs::is_directory(path_, error)) return path_;
  std::vector<std::tuple<int, fs::file_time_type, fs::path>> logs;
  auto newest = fs::file_time_type::min();
  for (fs::directory_iterator entry(path_, error), end; !error && entry != end;
       entry.increment(error)) {
    const std::string name = entry->path().filename();
    const std::string ending = entry->path().extension();
    const bool archived = ending == ".gz" || ending == ".zst" || ending == ".xz" ||
                          ending == ".bz2" || ending == ".lz4" || ending == ".1";
    const bool pooler = name.starts_with("pgbouncer") || name.starts_with("cistern");
    std::error_code vanished;
    if (archived || pooler || name.starts_with('.') || !entry->is_regular_file(vanished)) continue;
    const int rank = ending == ".json" ? 2 : ending == ".csv" ? 1 : 0;
    logs.emplace_back(rank, entry->last_write_time(vanished), entry->path());
    newest = std::max(newest, std::get<1>(logs.back()));
  }
  if (error) return failure(fmt::format("cannot list {}: {}", path_.string(), error.message()));
  if (logs.empty()) return failure(fmt::format("there is no log in {}", path_.string()));
  std::erase_if(logs,
                [&](const auto& log) { return std::get<1>(log) + std::chrono::hours(1) < newest; });
  return std::get<2>(std::ranges::max(logs));
}

void LogFollower::drain() {
  std::array<char, 65536> buffer;
  ssize_t size = 0;
  const std::int64_t start = position_;
  while ((size = pread(file_.get(), buffer.data(), buffer.size(), position_)) > 0) {
    parser_->feed({buffer.data(), static_cast<std::size_t>(size)});
    position_ += size;
  }
  if (position_ == start) parser_->end_plan();
}

}  // namespace cistern::insights
