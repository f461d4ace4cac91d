#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "insights/logs/prefix.h"
#include "insights/text/result.h"

namespace cistern::insights {

struct LogFile {
  std::string path;       // "-" is standard input
  std::int64_t size = 0;  // 0 for a stream
  std::int64_t written = 0;
  std::optional<std::int64_t> first_event_ms;
};

struct FileSet {
  std::vector<LogFile> files;       // oldest first, by what they hold and not by their names
  std::vector<std::string> copies;  // left out, because another file holds the same entries
};

// Finds the logs in the files and folders given.
Result<FileSet> find_logs(const std::vector<std::string>& paths, const PrefixPattern* prefix);

}  // namespace cistern::insights
