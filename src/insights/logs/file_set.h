#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "insights/logs/event.h"
#include "insights/logs/prefix.h"
#include "insights/text/result.h"

namespace cistern::insights {

// What every format tells of an event, by which it can be known in another file.
struct EventMark {
  explicit EventMark(const Event& event);  // which must have a time

  std::int64_t second() const { return ms / 1000; }

  Source source;
  std::int64_t ms;
  std::uint64_t session;
  std::uint64_t contents;  // a hash
};

struct LogFile {
  std::string path;       // "-" is standard input
  std::int64_t size = 0;  // 0 for a stream
  std::int64_t written = 0;
  std::vector<EventMark> head;  // its oldest events, of one source; none for a stream or lone file
};

// Finds the logs in the files and folders given. They come oldest first, by what they hold and not
// by their names.
Result<std::vector<LogFile>> find_logs(const std::vector<std::string>& paths,
                                       const PrefixPattern* prefix);

}  // namespace cistern::insights
