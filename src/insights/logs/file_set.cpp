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
#include <tuple>

#include "insights/logs/event_orderer.h"
#include "insights/logs/input.h"
#include "insights/logs/parser.h"

namespace cistern::insights {
namespace {

std::vector<EventMark> read_head(const LogFile& file, const PrefixPattern* prefix) {
  constexpr std::size_t kHeadEvents = 16;
  constexpr std::size_t kLookAhead = 16 << 20;
  std::vector<EventMark> head;
  EventOrderer orderer([&](const Event& event) {
    // Not every format, or every destination of one server, gives these two kinds.
    const bool common =
        event.kind != EventKind::Restarted && event.kind != EventKind::Authenticated;
    if (!common || !event.time || head.size() == kHeadEvents) return;
    if (head.empty() || event.source == head.front().source) head.emplace_back(event);
  });
  LogParser parser([&](const Event& event) { orderer.add(event); }, prefix, file.written);
  std::size_t seen = 0;
  // An error will be met again, and reported, when the file is read in full.
  std::ignore = read_log(file.path, [&](std::string_view piece, std::int64_t) {
    parser.feed(piece);
    seen += piece.size();
    return orderer.runs_backwards() || (head.size() < kHeadEvents && seen < kLookAhead);
  });
  parser.finish();
  orderer.finish();
  return head;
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
    }
    files_.push_back(std::move(file));
    return {};
  }

  std::vector<LogFile> finish() && {
    if (files_.size() == 1) return std::move(files_);
    for (LogFile& file : files_) {
      if (file.size > 0 && file.path != "-") file.head = read_head(file, prefix_);
    }
    // Of two that start together the larger comes first, as it is likely to hold the other.
    std::ranges::sort(files_, {}, [](const LogFile& file) {
      const std::int64_t start = file.head.empty() ? file.written * 1000 : file.head.front().ms;
      return std::tuple(start, -file.size, std::string_view(file.path));
    });
    return std::move(files_);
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

EventMark::EventMark(const Event& event)
    : source(event.source),
      ms(event.time->ms),
      session(event.session),
      contents(static_cast<std::uint64_t>(event.kind)) {
  const auto mix = [&](auto value) {
    contents = (contents + 1) * 0x100000001B3 ^ std::hash<decltype(value)>{}(value);
  };
  mix(event.duration_ms);
  // Only these messages spell out the names. For the others, it depends on the format.
  if (event.kind == EventKind::Authorized || event.kind == EventKind::Disconnected) {
    mix(event.user);
    mix(event.database);
  }
}

Result<std::vector<LogFile>> find_logs(const std::vector<std::string>& paths,
                                       const PrefixPattern* prefix) {
  LogFinder finder(prefix);
  for (const std::string& path : paths) {
    if (const auto added = finder.add(path); !added) return failure(added.error());
  }
  std::vector<LogFile> files = std::move(finder).finish();
  if (files.empty()) return failure(fmt::format("there are no files in {}", paths.front()));
  return files;
}

}  // namespace cistern::insights
