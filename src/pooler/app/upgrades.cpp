#include "pooler/app/upgrades.h"

#include <fcntl.h>
#include <sys/socket.h>

#include <csignal>

#include "pooler/log/log.h"
#include "pooler/net/credentials.h"
#include "pooler/process/systemd.h"
#include "pooler/runtime/socket_link.h"
#include "pooler/runtime/upgrade_socket.h"

namespace cistern {

Upgrades::Upgrades(const UpgradedParts& parts, LinuxEnvironment& environment, Acceptor& acceptor,
                   Events events)
    : parts_(parts),
      loop_(environment.control()),
      acceptor_(acceptor),
      events_(std::move(events)),
      relays_(environment.worker_loops().size()) {}

// As the new process

void Upgrades::take_over(Fd socket) {
  Takeover::Process& process = *this;
  takeover_ = std::make_unique<Takeover>(
      parts_, std::make_unique<SocketLink>(std::move(socket), loop_, relays_), process);
}

// Signals are blocked, and read only by a process that serves. Whoever interrupts a slow upgrade
// wants to end that, not the pooler.
std::string Upgrades::objection() {
  sigset_t pending;
  sigpending(&pending);
  for (const int signal : {SIGINT, SIGQUIT, SIGTERM}) {
    if (sigismember(&pending, signal) == 1) return "the new process was told to stop";
  }
  return {};
}

void Upgrades::on_committed(std::vector<ListeningSocket> sockets) {
  std::vector<Listener> listeners;
  for (auto& [fd, role] : sockets) {
    if (role == ListeningSocket::Role::Upgrades) {
      // From now on, whoever connects is told this process's user.
      ::listen(fd.get(), SOMAXCONN);
      listen(std::move(fd));
      continue;
    }
    Listener& listener = listeners.emplace_back(std::move(fd));
    if (role == ListeningSocket::Role::ClientsOwningFile) listener.own_file();
    listener.tune(parts_.config->settings);
    log_info("listening on {}", listener.name());
  }
  acceptor_.start(std::move(listeners));
  events_.on_taking_over();
}

// As the old process

void Upgrades::listen(Fd socket) {
  socket_ = std::move(socket);
  if (socket_) watch();
}

void Upgrades::watch() {
  loop_.watch(socket_.get(), [this] { on_successor(); });
}

void Upgrades::tick() {
  if (handover_ || handed_over_) return;
  if (parts_.steering.mode().shutdown != Shutdown::No) {
    if (socket_) loop_.unwatch(socket_.get());
    socket_.reset();
  } else if (!socket_ && loop_.now() - tried_at_ >= std::chrono::seconds(1)) {
    tried_at_ = loop_.now();
    listen(listen_for_upgrades(parts_.config->settings).value_or(Fd()));
  }
}

// The state holds passwords, and says who is logged in.
void Upgrades::on_successor() {
  Fd socket(accept4(socket_.get(), nullptr, nullptr, SOCK_CLOEXEC));
  const auto peer = peer_credentials(socket.get());
  if (!peer) return watch();
  successor_ = peer->pid;
  std::string objection;
  if (peer->uid != geteuid() && peer->uid != 0)
    objection = "only the running process's user or root may take over";
  if (objection.empty()) log_info("handing over to process {}", successor_);
  Handover::Process& process = *this;
  handover_ = std::make_unique<Handover>(
      parts_, std::make_unique<SocketLink>(std::move(socket), loop_, relays_), process);
  if (!objection.empty()) handover_->give_up(std::move(objection));
}

void Upgrades::stop_accepting(Callback<std::vector<ListeningSocket>> done) {
  acceptor_.pause(
      loop_.callback([this, done = std::move(done)](std::vector<ListeningSocket> sockets) mutable {
        sockets.push_back(
            {Fd(fcntl(socket_.get(), F_DUPFD_CLOEXEC, 0)), ListeningSocket::Role::Upgrades});
        done(std::move(sockets));
      }));
}

void Upgrades::on_committed() {
  handed_over_ = true;
  systemd::notify_main_pid(successor_);
  loop_.unwatch(socket_.get());
  socket_.reset();
  acceptor_.close_all(true, [] {});
  events_.on_handing_over();
}

void Upgrades::on_caught_up(Duration took) {
  log_info(
      "handed over to process {} after a pause of {:.1f} ms; relaying {} TLS connections; {} "
      "clients have yet to move",
      successor_, took.count() / 1e3, relays_.size(), parts_.workers.connections());
}

void Upgrades::on_ended(std::expected<void, std::string> result) {
  handover_.reset();
  if (result) return parts_.supervisor.stop_checking_hosts();
  log_warning("process {} did not take over, so this one carries on: {}", successor_,
              result.error());
  acceptor_.resume();
  watch();
}

}  // namespace cistern
