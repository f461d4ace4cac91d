#include "insights/logs/file_set.h"

#include <fmt/core.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <cstring>
#include <ctime>
#include <filesystem>
#include <set>

#include "insights/logs/input.h"
#include "insights/logs/parser.h"

namespace cistern::insights {
namespace {

std::optional<std::int64_t> first_event_time(const LogFile& file, const PrefixPattern* prefix) {
  constexpr std::size_t kLookAhead = 16 << 20;
  std::optional<std::int64_t> first;
  LogParser parser(
      [&](const Event& event) {
        if (!first && event.time && event.kind != EventKind::Restarted) first = event.time->ms;
      },
      prefix, file.written);
  std::size_t seen = 0;
  // An error will be met again, and reported, when the file is read in full.
  std::ignore = read_log(file.path, [&](std::string_view piece, std::int64_t) {
    parser.feed(piece);
    return !first && (seen += piece.size()) < kLookAhead;
  });
  parser.finish();
  return first;
}

// log_destination can name several formats, and logrotate compresses a copy: "x.log", "x.csv" and
// "x.log.gz" then hold the same entries.
std::string name_without_format(std::filesystem::path path) {
  static const std::set<std::string> kEndings = {".gz",  ".zst", ".xz",  ".bz2",
                                                 ".lz4", ".log", ".csv", ".json"};
  while (kEndings.contains(path.extension())) path.replace_extension();
  return path.lexically_normal();
}

class LogFinder {
 public:
  explicit LogFinder(const PrefixPattern* prefix) : prefix_(prefix) {}

  Result<> add(const std::string& path) {
    struct stat info{};
    const bool standard_input = path == "-";
    if (standard_input ? fstat(STDIN_FILENO, &info) != 0
                       : stat(path.c_str(), &info) != 0 || access(path.c_str(), R_OK) != 0) {
      return failure(fmt::format("cannot read {}: {}", path, std::strerror(errno)));
    }
    if (!seen_.emplace(info.st_dev, info.st_ino).second) return {};
    if (S_ISDIR(info.st_mode)) return add_folder(path);
    LogFile file{.path = path, .written = std::time(nullptr)};
    if (S_ISREG(info.st_mode)) {
      file.size = info.st_size;
      file.written = info.st_mtime;
      if (!standard_input) file.first_event_ms = first_event_time(file, prefix_);
    }
    files_.push_back(std::move(file));
    return {};
  }

  FileSet finish() {
    // Of two copies the larger is kept: the other may be compressed, or still being written.
    std::ranges::sort(files_, {},
                      [](const LogFile& file) { return std::pair(-file.size, file.path); });
    FileSet set;
    std::set<std::pair<std::string, std::int64_t>> contents;
    for (LogFile& file : files_) {
      if (file.first_event_ms &&
          !contents.emplace(name_without_format(file.path), *file.first_event_ms / 1000).second) {
        set.copies.push_back(file.path);
      } else {
        set.files.push_back(std::move(file));
      }
    }
    std::ranges::sort(set.files, {}, [](const LogFile& file) {
      return std::pair(file.first_event_ms.value_or(file.written * 1000), file.path);
    });
    return set;
  }

 private:
  Result<> add_folder(const std::string& folder) {
    std::error_code error;
    for (std::filesystem::directory_iterator entry(folder, error), end; !error && entry != end;
         entry.increment(error)) {
      std::error_code vanished;
      const bool wanted = entry->is_regular_file(vanished) || entry->is_directory(vanished);
      if (!wanted || entry->path().filename().string().starts_with('.')) continue;
      if (auto added = add(entry->path()); !added) return added;
    }
    if (error) return failure(fmt::format("cannot list {}: {}", folder, error.message()));
    return {};
  }

  const PrefixPattern* prefix_;
  std::set<std::pair<dev_t, ino_t>> seen_;
  std::vector<LogFile> files_;
};

}  // namespace

Result<FileSet> find_logs(const std::vector<std::string>& paths, const PrefixPattern* prefix) {
  LogFinder finder(prefix);
  for (const std::string& path : paths) {
    if (const auto added = finder.add(path); !added) return failure(added.error());
  }
  FileSet set = finder.finish();
  if (set.files.empty()) return failure(fmt::format("there are no files in {}", paths.front()));
  return set;
}

}  // namespace cistern::insights
