#pragma once

#include <deque>

#include "pooler/admin/reload_record.h"
#include "pooler/config/load.h"
#include "pooler/engine/workers.h"
#include "pooler/kernel/task_pool.h"
#include "pooler/process/command_line.h"
#include "pooler/session/session.h"

namespace cistern {

// Logs a configuration's warnings and makes it ready for use, or logs why it cannot be and returns
// the first reason.
std::expected<ConfigPtr, std::string> prepare(LoadResult loaded);

// Makes new configurations, one at a time. Files are read on a thread of its own, so that a slow
// disk delays no failover. Call it on the control thread.
class ConfigEditor {
 public:
  using Result = std::expected<void, Refusal>;

  // `config` is the one in force, which `apply` replaces.
  ConfigEditor(Loop& loop, const ConfigPtr& config, Workers& workers, CommandLine command_line,
               std::function<void(ConfigPtr)> apply);

  void reload(Callback<Result> done);
  void set(std::string key, std::string value, Callback<Result> done);
  // Notices a changed auth_file or certificate. Call it often.
  void tick();
  const ReloadRecords& records() const { return records_; }

 private:
  // Runs on that thread. It gives null if nothing is to change.
  using Edit =
      std::move_only_function<std::expected<ConfigPtr, Refusal>(const ActiveConfig& running)>;
  using Stamp = std::vector<std::int64_t>;  // tells when files have changed

  void submit(Edit edit, Callback<Result> done);
  void start_next();
  void reopen_log(const Settings& settings) const;
  ConfigPtr follow_user_list(const ActiveConfig& running);
  ConfigPtr follow_certificates(const ActiveConfig& running);
  void record(Reloaded what, bool worked);

  Loop& loop_;
  const ConfigPtr& config_;
  Workers& workers_;
  const CommandLine command_line_;
  std::function<void(ConfigPtr)> apply_;
  std::deque<std::pair<Edit, Callback<Result>>> queue_;  // the first is running
  Time look_at_;                                         // the files
  ReloadRecords records_;

  // That thread's
  Stamp auth_file_seen_;
  Stamp certificates_seen_;
  Stamp certificates_read_;
  TaskPool thread_{"config", 1};
};

}  // namespace cistern
