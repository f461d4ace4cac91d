#include "pooler/app/signals.h"

#include <sys/signalfd.h>

#include <csignal>

#include "pooler/log/log.h"
#include "pooler/process/spawn.h"

namespace cistern {

void obey_signal(unsigned signal, Shutdown shutdown, Operations& operations,
                 const CommandLine& command_line) {
  Operations::Result result;
  if (signal == SIGHUP) {
    log_info("got SIGHUP, re-reading config");
    operations.config().reload([](const Operations::Result& done) {
      if (!done) log_warning("{}", done.error().message);
    });
  } else if (signal == SIGUSR1) {
    log_info("got SIGUSR1, pausing all activity");
    result = operations.pause({});
  } else if (signal == SIGUSR2 && shutdown != Shutdown::No) {
    log_info("got SIGUSR2 while shutting down, ignoring");
  } else if (signal == SIGUSR2) {
    log_info("got SIGUSR2, continuing from PAUSE");
    result = operations.resume({});
  } else if (std::cmp_equal(signal, SIGRTMIN)) {
    log_info("got SIGRTMIN, starting a new process to take over");
    const auto spawned = spawn_successor(command_line);
    if (!spawned) log_error("{}", spawned.error());
  } else if (signal == SIGQUIT) {
    log_info("got SIGQUIT, fast exit");
    operations.shut_down(Shutdown::Stopped);
  } else if (operations.shutting_down()) {
    log_info("got {} while shutting down, fast exit", signal == SIGTERM ? "SIGTERM" : "SIGINT");
    operations.shut_down(Shutdown::Stopped);
  } else if (signal == SIGTERM) {
    log_info("got SIGTERM, shutting down, waiting for all clients disconnect");
    operations.shut_down(Shutdown::WaitForClients);
  } else {
    log_info("got SIGINT, shutting down, waiting for all servers connections to be released");
    operations.shut_down(Shutdown::WaitForServers);
  }
  if (!result) log_warning("{}", result.error().message);
}

Fd capture_signals() {
  std::signal(SIGPIPE, SIG_IGN);
  sigset_t signals;
  sigemptyset(&signals);
  for (const int signal : {SIGHUP, SIGINT, SIGQUIT, SIGTERM, SIGUSR1, SIGUSR2, SIGRTMIN}) {
    sigaddset(&signals, signal);
  }
  pthread_sigmask(SIG_BLOCK, &signals, nullptr);
  return Fd(signalfd(-1, &signals, SFD_CLOEXEC | SFD_NONBLOCK));
}

}  // namespace cistern
