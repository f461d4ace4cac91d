#pragma once

#include "pooler/admin/console.h"
#include "pooler/admin/metrics_server.h"
#include "pooler/admin/pin_watch.h"
#include "pooler/app/upgrades.h"
#include "pooler/engine/pooler.h"
#include "pooler/process/pid_file.h"

namespace cistern {

// The running program: the pooler in the real environment, and all that stands around it. The
// thread that makes it is the control thread. It is never destroyed.
class Service {
 public:
  Service(std::unique_ptr<LinuxEnvironment> environment, ConfigPtr config,
          const CommandLine& command_line);

  // Opens its sockets, or with -R takes over those of the running process.
  std::expected<void, std::string> start();
  // Returns when it has stopped, or has given its last connection to a new process.
  void serve(const Fd& signals);

 private:
  std::expected<void, std::string> start_afresh();
  std::expected<void, std::string> start_by_takeover();
  void reconfigure(ConfigPtr config);
  Shutdown shutdown() const { return pooler_.steering().mode().shutdown; }
  void watch_signals(const Fd& signals);

  const CommandLine command_line_;
  std::unique_ptr<LinuxEnvironment> environment_;
  Pooler pooler_;
  Acceptor acceptor_;
  ConfigEditor editor_;
  Drain drain_;
  PinWatch pin_watch_;
  Operations operations_;
  Console console_;
  Upgrades upgrades_;
  std::unique_ptr<MetricsServer> metrics_;
  PidFile pid_file_;
};

}  // namespace cistern
