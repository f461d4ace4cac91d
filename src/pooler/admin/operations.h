#pragma once

#include "pooler/config/load.h"
#include "pooler/process/command_line.h"
#include "pooler/proxy/proxy.h"
#include "pooler/wire/writer.h"

namespace cistern {

// The first line of --version, and SHOW VERSION. Monitoring tools read PgBouncer's number from it.
constexpr std::string_view kVersionText = "PgBouncer 1.25.2 (Cistern " CISTERN_VERSION ")";

std::unexpected<Refusal> console_error(std::string message,
                                       std::string_view code = sqlstate::kProtocolViolation);

// Logs a configuration's warnings and makes it ready for use, or logs why it cannot be and returns
// the first reason.
std::expected<std::shared_ptr<const Runtime>, std::string> prepare(LoadResult loaded);

// What an operator can ask of the running pooler, by console command or by signal. An empty
// database name means all. These run on the control thread, and do not wait for servers to close.
class Operations {
 public:
  using Result = std::expected<void, Refusal>;

  Operations(Proxy& proxy, CommandLine command_line);

  Result reload();
  Result set(std::string_view key, std::string_view value);
  Result pause(std::string_view database);
  Result resume(std::string_view database);
  Result suspend();
  Result set_disabled(std::string_view database, bool disabled);
  Result reconnect(std::string_view database);
  Result kill(std::string_view database);
  Result kill_client(std::uint64_t id);
  void shut_down(Proxy::Mode mode);

  const CommandLine& command_line() const { return command_line_; }
  bool suspended() const { return suspended_; }
  // Whether every client's output has been sent. With `force`, drops those whose has not.
  bool flushed(bool force);
  Result check_database(std::string_view database) const;

  // Notices a changed auth_file, and pins that take most of a pool. Call it often.
  void tick();

 private:
  void adopt(LoadedConfig loaded);
  void reopen_log();
  void set_suspended(bool suspended);
  void warn_of_pins();
  std::pair<std::int64_t, std::int64_t> auth_file_stamp() const;

  Proxy& proxy_;
  const CommandLine command_line_;
  bool suspended_ = false;
  Time ticked_at_;
  Time pins_due_at_;
  std::pair<std::int64_t, std::int64_t> auth_file_seen_;
};

}  // namespace cistern
