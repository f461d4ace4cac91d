#include "pooler/app/service.h"

#include <sys/signalfd.h>

#include <csignal>

#include "pooler/app/signals.h"
#include "pooler/log/log.h"
#include "pooler/process/systemd.h"
#include "pooler/runtime/upgrade_socket.h"

namespace cistern {

Service::Service(std::unique_ptr<LinuxEnvironment> environment, ConfigPtr config,
                 const CommandLine& command_line)
    : command_line_(command_line),
      environment_(std::move(environment)),
      pooler_(*environment_, std::move(config)),
      acceptor_(pooler_.workers(), pooler_.directory(), environment_->worker(0)),
      editor_(pooler_.loop(), pooler_.config(), pooler_.workers(), command_line,
              std::bind_front(&Service::reconfigure, this)),
      drain_(pooler_.loop(), pooler_.config(), pooler_.steering(), pooler_.workers(), acceptor_),
      pin_watch_(pooler_.directory(), pooler_.supervisor(), pooler_.surveyor()),
      operations_(pooler_.config(), pooler_.directory(), pooler_.supervisor(), pooler_.steering(),
                  pooler_.workers(), editor_, drain_),
      console_(pooler_.loop(), pooler_.report_sources(), environment_->resolver(), acceptor_,
               operations_),
      upgrades_(pooler_.upgraded_parts(), *environment_, acceptor_,
                {.on_taking_over =
                     [this] {
                       auto pid_file = PidFile::take_over(pooler_.config()->settings.pidfile);
                       if (!pid_file) log_error("{}", pid_file.error());
                       pid_file_ = std::move(pid_file).value_or(PidFile());
                     },
                 .on_handing_over = [this] { metrics_.reset(); }}) {
  pooler_.console().connect(&console_);
  environment_->on_address_gone = [this](const Resolver::Removal& gone) {
    const auto was_there = [&](const Server& server) {
      const Endpoint& endpoint = server.identity.endpoint;
      return endpoint.host == gone.host && endpoint.address.with_port(0) == gone.address;
    };
    pooler_.supervisor().retire(was_there, "obsolete connection");
  };
}

void Service::reconfigure(ConfigPtr config) {
  environment_->configure(config->settings);
  pooler_.reconfigure(std::move(config));
  acceptor_.tune();
}

std::expected<void, std::string> Service::start() {
  auto metrics = MetricsServer::start(pooler_.loop(), pooler_.report_sources(), operations_,
                                      environment_->backend());
  if (!metrics) return std::unexpected(metrics.error());
  metrics_ = std::move(*metrics);
  if (auto started = command_line_.reboot ? start_by_takeover() : start_afresh(); !started)
    return started;
  log_info("process up: {}, {} workers on {}, adns: {}, tls: {}", kVersionText,
           pooler_.workers().all().size(), keyword(environment_->backend()), dns_library_version(),
           tls_library_version());
  return {};
}

std::expected<void, std::string> Service::start_afresh() {
  const Settings& settings = pooler_.config()->settings;
  auto pid_file = PidFile::create(settings.pidfile);
  if (!pid_file) return std::unexpected(pid_file.error());
  auto upgrade_socket = listen_for_upgrades(settings);
  auto listeners = open_listeners(settings);
  if (!listeners) return std::unexpected(listeners.error());
  if (!upgrade_socket)
    log_info("{}; until it is free, -R will not find this process", upgrade_socket.error());
  pid_file_ = std::move(*pid_file);
  upgrades_.listen(std::move(upgrade_socket).value_or(Fd()));
  acceptor_.start(std::move(*listeners));
  pooler_.steering().set_opening_servers(true);
  return {};
}

std::expected<void, std::string> Service::start_by_takeover() {
  auto socket = connect_for_upgrade(pooler_.config()->settings);
  if (!socket) return std::unexpected("cannot take over: " + socket.error());
  if (!*socket) {
    log_info("no running process to take over from; starting normally");
    return start_afresh();
  }
  upgrades_.take_over(std::move(*socket));
  const auto& result = upgrades_.takeover_result();
  while (!result) {
    environment_->control().run_once(kNever);
    console_.tick();
  }
  if (!*result) return std::unexpected("cannot take over: " + result->error());
  console_.statistics().begin_period();
  return {};
}

// After a hand-over the other signals are meant for the new process, and may come here too, by name
// or by service.
void Service::watch_signals(const Fd& signals) {
  environment_->control().watch(signals.get(), [this, &signals] {
    signalfd_siginfo info{};
    while (shutdown() != Shutdown::Stopped && read(signals.get(), &info, sizeof info) > 0) {
      if (!upgrades_.handed_over() || info.ssi_signo == SIGQUIT)
        obey_signal(info.ssi_signo, shutdown(), operations_, command_line_);
    }
    watch_signals(signals);
  });
}

void Service::serve(const Fd& signals) {
  KernelLoop& loop = environment_->control();
  watch_signals(signals);
  const auto watchdog_period = systemd::watchdog_period();
  Time watchdog_due;
  while (shutdown() != Shutdown::Stopped && !upgrades_.finished()) {
    loop.run_once(kNever);
    if (upgrades_.handed_over()) continue;
    editor_.tick();
    drain_.tick();
    pin_watch_.tick(loop.now());
    console_.tick();
    upgrades_.tick();
    if (watchdog_period && loop.now() >= watchdog_due) {
      systemd::notify_watchdog();
      watchdog_due = loop.now() + *watchdog_period;
    }
  }
  if (upgrades_.finished()) log_info("nothing is left to relay, exiting");

  metrics_.reset();
  bool closed = false;
  acceptor_.close_all(upgrades_.handed_over(), loop.callback([&closed] { closed = true; }));
  while (!closed) loop.run_once(kNever);
  pid_file_ = PidFile();
}

}  // namespace cistern
