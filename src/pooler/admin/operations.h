#pragma once

#include "pooler/admin/config_editor.h"
#include "pooler/admin/drain.h"
#include "pooler/wire/writer.h"

namespace cistern {

// The first line of --version, and SHOW VERSION. Monitoring tools read PgBouncer's number from it.
constexpr std::string_view kVersionText =
    "PgBouncer " CISTERN_PGBOUNCER_VERSION " (Cistern " CISTERN_VERSION ")";

std::unexpected<Refusal> console_error(std::string message,
                                       std::string_view code = sqlstate::kProtocolViolation);

// What an operator can ask of the running pooler, by console command or by signal. An empty
// database name means all. These run on the control thread, and wait for nothing.
class Operations {
 public:
  using Result = std::expected<void, Refusal>;

  Operations(const ConfigPtr& config, Directory& directory, Supervisor& supervisor,
             Steering& steering, Workers& workers, ConfigEditor& editor, Drain& drain)
      : config_(config),
        directory_(directory),
        supervisor_(supervisor),
        steering_(steering),
        workers_(workers),
        editor_(editor),
        drain_(drain) {}

  ConfigEditor& config() { return editor_; }
  const ConfigEditor& config() const { return editor_; }
  Result pause(std::string_view database);
  Result resume(std::string_view database);
  Result suspend();
  Result set_disabled(std::string_view database, bool disabled);
  Result reconnect(std::string_view database);
  Result kill(std::string_view database);
  void kill_client(std::uint64_t id, Callback<Result> done);
  void set_blocks(std::set<std::uint64_t> fingerprints) {
    steering_.set_blocks(std::move(fingerprints));
  }
  void shut_down(Shutdown how);
  // From the order on, which drain_delay may put before any change in the pooler's mode.
  bool shutting_down() const { return drain_.begun() || steering_.mode().shutdown != Shutdown::No; }

  // Calls `done` once every worker has followed all that has been asked.
  void when_in_force(Task done) { workers_.catch_up(std::move(done)); }
  // Tells `done` whether every client's output has been sent. With `force`, drops those whose has
  // not.
  void ask_if_flushed(bool force, Callback<bool> done);
  Result check_database(std::string_view database) const;

 private:
  bool suspended() const { return steering_.mode().suspended; }

  const ConfigPtr& config_;
  Directory& directory_;
  Supervisor& supervisor_;
  Steering& steering_;
  Workers& workers_;
  ConfigEditor& editor_;
  Drain& drain_;
};

}  // namespace cistern
