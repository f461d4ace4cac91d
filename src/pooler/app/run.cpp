#include "pooler/app/run.h"

#ifdef CISTERN_CHECKS_LEAKS
#include <sanitizer/lsan_interface.h>
#endif

#include "pooler/admin/console.h"
#include "pooler/admin/metrics_server.h"
#include "pooler/app/signals.h"
#include "pooler/log/control.h"
#include "pooler/log/log.h"
#include "pooler/process/daemon.h"
#include "pooler/process/pid_file.h"
#include "pooler/process/resources.h"
#include "pooler/process/systemd.h"
#include "pooler/process/user.h"
#include "pooler/upgrade/new_process.h"
#include "pooler/upgrade/old_process.h"

namespace cistern {
namespace {

int fatal(std::string_view problem) {
  log_fatal("{}", problem);
  return 1;
}

void report_file_limit(const Settings& settings) {
  const std::uint64_t limit = raise_file_limit();
  log_info("kernel file descriptor limit: {}; max_client_conn: {}", limit,
           settings.max_client_conn);
  if (limit < static_cast<std::uint64_t>(settings.max_client_conn) + settings.default_pool_size) {
    log_warning("the descriptor limit is too low for max_client_conn; raise it with ulimit -n");
  }
}

// Returns when the pooler has stopped, or has given its clients to a new process.
void serve(Proxy& proxy, Operations& operations, const Fd& signals, OldProcess& upgrades) {
  Console console(proxy, operations);
  obey_signals(signals, proxy, operations);
  const auto watchdog_period = systemd::watchdog_period();
  Time watchdog_due;
  const auto run_once = [&] {
    proxy.run_once();
    operations.tick();
    console.tick();
    if (watchdog_period && proxy.now() >= watchdog_due) {
      systemd::notify_watchdog();
      watchdog_due = proxy.now() + *watchdog_period;
    }
  };
  while (proxy.mode() != Proxy::Mode::Stopped) {
    run_once();
    if (upgrades.tend_door() &&
        upgrades.hand_over({run_once, [&] { return operations.suspended(); }})) {
      return;
    }
  }
}

// What makes a process the one that serves.
struct Office {
  PidFile pid_file;
  Fd door;
};

std::expected<Office, std::string> start_afresh(Proxy& proxy, const Settings& settings) {
  auto pid_file = PidFile::create(settings.pidfile);
  if (!pid_file) return std::unexpected(pid_file.error());
  auto door = open_door(settings);
  auto listeners = open_listeners(settings);
  if (!listeners) return std::unexpected(listeners.error());
  if (!door) log_info("{}; until it is free, -R will not find this process", door.error());
  proxy.listen(std::move(*listeners));
  return Office{std::move(*pid_file), std::move(door).value_or(Fd())};
}

std::expected<Office, std::string> start_by_takeover(Proxy& proxy, const Settings& settings) {
  auto line = knock(settings);
  if (!line) return std::unexpected("cannot take over: " + line.error());
  if (!*line) {
    log_info("no running process to take over from; starting normally");
    return start_afresh(proxy, settings);
  }
  // The old process keeps the pid file until this closes.
  UpgradeChannel channel(std::move(*line), kNewProcessPatience);
  Fd door = take_over(proxy, channel);
  auto pid_file = PidFile::take_over(settings.pidfile);
  if (!pid_file) log_error("{}", pid_file.error());
  return Office{std::move(pid_file).value_or(PidFile()), std::move(door)};
}

// Helper threads may be waiting on a dead server, and the kernel closes sockets best: so the
// process ends without unwinding.
[[noreturn]] void exit_now(int status) {
  flush_log();
#ifdef CISTERN_CHECKS_LEAKS
  __lsan_do_leak_check();
#endif
  _exit(status);
}

}  // namespace

int show_version() {
  fmt::print("{}\nadns: {}\ntls: {}\nsystemd: {}\n", kVersionText, dns_library_version(),
             tls_library_version(), systemd::supported() ? "yes" : "no");
  return 0;
}

int check(const CommandLine& command_line) {
  CheckedConfig checked = check_config(command_line.config_file);
  for (std::string& problem : Runtime::problems(checked.config)) {
    checked.findings.errors.push_back({command_line.config_file, 0, std::move(problem)});
  }
  for (const Problem& each : checked.findings.warnings)
    fmt::print(stderr, "warning: {}\n", each.text());
  for (const Problem& each : checked.findings.errors)
    fmt::print(stderr, "error: {}\n", each.text());
  if (!checked.findings.errors.empty()) return 1;
  fmt::print("{}: the configuration is valid\n", command_line.config_file);
  return 0;
}

int run(const CommandLine& command_line) {
  LoadResult loaded = load_config(command_line.config_file);
  const Settings settings = loaded ? loaded->config.settings : Settings();
  // Keys may be readable by root alone; the log and the sockets belong to the user.
  const Problems warnings = loaded ? std::exchange(loaded->warnings, {}) : Problems{};
  const auto runtime = prepare(std::move(loaded));
  if (!runtime) return fatal("cannot load config file");
  const std::string& user = command_line.user.empty() ? settings.user : command_line.user;
  if (!user.empty()) {
    if (const auto switched = switch_user(user); !switched) return fatal(switched.error());
  }
  if (const auto logging = configure_log(settings, command_line.quiet, command_line.verbose);
      !logging) {
    return fatal(logging.error());
  }
  for (const Problem& problem : warnings) log_warning("{}", problem.text());

  std::optional<Daemon> daemon;
  if (command_line.daemon) {
    if (settings.pidfile.empty()) return fatal("daemon needs pidfile configured");
    if (settings.logfile.empty() && !settings.syslog)
      return fatal("daemon needs logfile or syslog");
    auto started = Daemon::start();
    if (!started) return fatal(started.error());
    daemon = std::move(*started);
  }
  const Fd signals = capture_signals();
  report_file_limit(settings);
  start_log_thread();
  const auto started =
      Proxy::start(*runtime, settings.workers > 0 ? settings.workers : available_cpus());
  if (!started) return fatal(started.error());
  Proxy& proxy = **started;
  Operations operations(proxy, command_line);
  auto metrics = MetricsServer::start(proxy, operations);
  if (!metrics) return fatal(metrics.error());
  auto office = (command_line.reboot ? start_by_takeover : start_afresh)(proxy, settings);
  if (!office) exit_now(fatal(office.error()));
  OldProcess upgrades(proxy, std::move(office->door));
  log_info("process up: {}, {} workers on {}, adns: {}, tls: {}", kVersionText,
           proxy.worker_count(), keyword(proxy.backend()), dns_library_version(),
           tls_library_version());
  flush_log();
  if (daemon) daemon->ready();
  systemd::notify_ready();

  serve(proxy, operations, signals, upgrades);
  metrics->reset();
  office->pid_file = PidFile();
  upgrades.relay_to_the_end(signals);
  exit_now(0);
}

}  // namespace cistern
