#pragma once

#include <absl/container/flat_hash_map.h>

#include <cstdint>
#include <memory>
#include <mutex>
#include <string>

#include "insights/history/frame.h"
#include "insights/history/sample.h"
#include "insights/history/sqlite.h"
#include "insights/text/owned_file.h"

namespace cistern::insights {

// The one writer of a history file. It rolls frames up and drops old ones as samples arrive, with
// the samples' times as its only clock. Any thread may call it.
class Recorder {
 public:
  // Creates the file if need be, readable by its owner alone. `retention` is in seconds.
  static Result<std::unique_ptr<Recorder>> open(const std::string& path, std::int64_t retention);

  // When this returns, the sample survives a kill. Samples may be late, or share a second.
  Result<> record(const Sample& sample);

 private:
  struct KnownName {
    NameId id = 0;
    std::int64_t query_id = 0;  // the last one linked to it
    bool has_example = false;
  };

  Recorder(OwnedFile lock, Sqlite database, std::int64_t retention)
      : lock_(std::move(lock)), database_(std::move(database)), retention_(retention) {}

  Frame to_frame(const Sample& sample);
  KnownName& intern(const std::string& text, std::int64_t now);
  void describe_statement(const ActiveSessions& sessions, KnownName& name);
  void add_to_frame(std::int64_t level, std::int64_t time, Frame frame);
  void roll_up(std::int64_t now);
  void prune(std::int64_t now);

  std::mutex mutex_;
  OwnedFile lock_;  // closed after the database: closing any descriptor drops SQLite's own locks
  Sqlite database_;
  std::int64_t retention_;
  std::int64_t hour_ = 0;
  absl::flat_hash_map<std::string, KnownName> names_;  // those seen in this hour
};

}  // namespace cistern::insights
