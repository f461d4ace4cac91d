#pragma once

#include <cstdint>
#include <memory>
#include <mutex>
#include <optional>
#include <string>

#include "common/posix/fd.h"
#include "insights/history/frame.h"
#include "insights/history/name_writer.h"
#include "insights/history/sample.h"
#include "insights/history/sqlite.h"

namespace cistern::insights {

// The one writer of a history file. It rolls frames up and drops old ones as samples arrive, with
// the samples' times as its only clock. Any thread may call it.
class Recorder {
 public:
  // Creates the file if need be, readable by its owner alone. `retention` is in seconds; without
  // it, the file's own holds.
  static Result<std::unique_ptr<Recorder>> open(const std::string& path, const std::string& server,
                                                std::optional<std::int64_t> retention);

  std::int64_t retention() const { return retention_; }

  // When this returns, the sample survives a kill. Samples may be late, or share a second.
  // Those of several poolers in one second add up.
  Result<> record(const Sample& sample);

 private:
  Recorder(Fd lock, Sqlite database, std::int64_t retention)
      : lock_(std::move(lock)), database_(std::move(database)), retention_(retention) {}

  Frame to_frame(const Sample& sample);
  Combination intern_sessions(const ActiveSessions& sessions, std::int64_t now);
  void add_metrics(const Sample& sample, Frame& frame);
  void add_traffic(const Sample& sample);
  void add_to_frame(std::int64_t level, std::int64_t time, Frame frame);
  void roll_up(std::int64_t now);

  std::mutex mutex_;
  Fd lock_;  // closed after the database: closing any descriptor drops SQLite's own locks
  Sqlite database_;
  NameWriter names_{database_};
  std::int64_t retention_;
  std::int64_t hour_ = 0;
  std::int64_t pooler_second_ = 0;
};

// The label of the server that the file at `path` last recorded, or "" if it does not say.
std::string recorded_server(const std::string& path);

}  // namespace cistern::insights
