#pragma once

#include <sys/types.h>

#include <cstdint>
#include <filesystem>
#include <map>
#include <memory>
#include <string>

#include "common/posix/fd.h"
#include "insights/logs/event.h"
#include "insights/logs/parser.h"
#include "insights/logs/prefix.h"
#include "insights/text/result.h"

namespace cistern::insights {

// Reads what is added to a log from now on, as `tail -F` does: through renaming and truncation.
// Given a folder, it follows the newest log there.
class LogFollower {
 public:
  // `prefix` may be null, and must outlive the follower.
  LogFollower(std::filesystem::path path, const PrefixPattern* prefix, EventSink sink,
              PlanSink on_plan = {})
      : path_(std::move(path)),
        prefix_(prefix),
        sink_(std::move(sink)),
        on_plan_(std::move(on_plan)) {}

  // Passes on the events written since the last call.
  Result<> poll();

  // Of the current file.
  ParseSummary summary() const { return parser_ ? parser_->summary() : ParseSummary{}; }

 private:
  Result<std::filesystem::path> current_path() const;
  void drain();

  std::filesystem::path path_;
  const PrefixPattern* prefix_;
  EventSink sink_;
  PlanSink on_plan_;
  Fd file_;
  std::pair<dev_t, ino_t> identity_;
  std::int64_t position_ = 0;
  std::map<std::pair<dev_t, ino_t>, std::int64_t> left_at_;  // the files followed earlier
  std::unique_ptr<LogParser> parser_;
};

}  // namespace cistern::insights
