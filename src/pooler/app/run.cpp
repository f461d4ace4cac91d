#include "pooler/app/run.h"

#ifdef CISTERN_CHECKS_LEAKS
#include <sanitizer/lsan_interface.h>
#endif
#ifdef CISTERN_WRITES_PROFILE
extern "C" void __gcov_dump();
#endif

#include <algorithm>

#include "pooler/app/diagnosis.h"
#include "pooler/app/service.h"
#include "pooler/app/signals.h"
#include "pooler/config/database_url.h"
#include "pooler/log/control.h"
#include "pooler/log/log.h"
#include "pooler/process/daemon.h"
#include "pooler/process/resources.h"
#include "pooler/process/systemd.h"
#include "pooler/process/user.h"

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
  if (limit < static_cast<std::uint64_t>(settings.max_client_conn) + settings.nominal_pool_size()) {
    log_warning("the descriptor limit is too low for max_client_conn; raise it with ulimit -n");
  }
}

// Without the password, since logs travel.
void announce_urls(const Config& config) {
  const Settings& settings = config.settings;
  if (!settings.conffile.empty() || settings.listen_addr.empty()) return;
  std::string host = settings.listen_addr.front();
  if (host == "*" || host == "0.0.0.0" || host == "::") host = "localhost";
  if (host.contains(':')) host = fmt::format("[{}]", host);
  for (const DatabaseConfig* entry : entries_of(config)) {
    const auto login = std::ranges::find(config.given_logins, entry->name, &GivenLogin::database);
    log_info("connect to postgres://{}{}:{}/{}",
             login == config.given_logins.end() ? "" : percent_encode(login->user) + "@", host,
             settings.listen_port, entry->name == "*" ? "" : percent_encode(entry->name));
  }
}

// Helper threads may be waiting on a dead server, and the kernel closes sockets best: so the
// process ends without unwinding.
[[noreturn]] void exit_now(int status) {
  flush_log();
#ifdef CISTERN_CHECKS_LEAKS
  __lsan_do_leak_check();
#endif
#ifdef CISTERN_WRITES_PROFILE
  __gcov_dump();
#endif
  _exit(status);
}

}  // namespace

int show_version() {
  fmt::print("{}\nadns: {}\ntls: {}\nsystemd: {}\n", kVersionText, dns_library_version(),
             tls_library_version(), systemd::supported() ? "yes" : "no");
  return 0;
}

int run(const CommandLine& command_line) {
  LoadResult loaded = load_config(command_line.config_file, Variables::of_process());
  const Settings settings = loaded ? loaded->config.settings : Settings();
  // Keys may be readable by root alone; the log and the sockets belong to the user.
  const Problems warnings = loaded ? std::exchange(loaded->warnings, {}) : Problems{};
  const auto config = prepare(std::move(loaded));
  if (!config)
    return fatal(command_line.config_file.empty() ? "cannot start" : "cannot load config file");
  const std::string& user = command_line.user.empty() ? settings.user : command_line.user;
  if (!user.empty()) {
    if (const auto switched = switch_user(user); !switched) return fatal(switched.error());
  }
  if (const auto logging = configure_log(settings, command_line.quiet, command_line.verbose);
      !logging) {
    return fatal(logging.error());
  }
  // PgBouncer starts with what a diagnosis finds, and the rest of the configuration may work.
  const Findings found = diagnose(**config);
  for (const Problems* problems : {&warnings, &found.errors, &found.warnings}) {
    for (const Problem& problem : *problems) log_warning("{}", problem.text());
  }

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
  auto environment =
      LinuxEnvironment::start(settings, settings.workers > 0 ? settings.workers : available_cpus());
  if (!environment) return fatal(environment.error());
  Service service(std::move(*environment), *config, command_line);
  if (const auto started = service.start(); !started) exit_now(fatal(started.error()));
  announce_urls(**config);
  flush_log();
  if (daemon) daemon->ready();
  systemd::notify_ready();

  service.serve(signals);
  exit_now(0);
}

}  // namespace cistern
