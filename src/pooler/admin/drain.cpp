#include "pooler/admin/drain.h"

#include "pooler/log/log.h"

namespace cistern {

void Drain::begin() {
  if (begun()) return;
  const Settings& settings = config_->settings;
  half_timeout_ = (settings.drain_timeout + Duration(1)) / 2;
  // A balancer that has been given time sends no more clients, so the port can stay open for cancel
  // requests. One that has not needs a refused connection, to try another instance.
  if (settings.drain_delay > Duration()) return enter(Stage::StillAccepting, settings.drain_delay);
  acceptor_.close_tcp();
  wait_for_clients();
}

void Drain::cut_short() {
  enter(Stage::Over, {});
  acceptor_.close_tcp();
}

void Drain::enter(Stage stage, Duration length) {
  stage_ = stage;
  stage_ends_ = expiry(loop_.now(), length);
}

void Drain::wait_for_clients() {
  enter(Stage::Waiting, half_timeout_);
  steering_.shut_down(Shutdown::WaitForClients);
}

void Drain::tick() {
  if (loop_.now() < stage_ends_ || steering_.mode().shutdown == Shutdown::Stopped) return;
  if (stage_ == Stage::StillAccepting) {
    log_info("drain_delay is over, taking no more clients");
    wait_for_clients();
  } else if (stage_ == Stage::Waiting) {
    log_info("half of drain_timeout is over, disconnecting clients between transactions");
    enter(Stage::Dismissing, half_timeout_);
    steering_.shut_down(Shutdown::DismissClients);
  } else {
    log_warning("drain_timeout is over, exiting with {} connections open", workers_.connections());
    enter(Stage::Over, {});
    steering_.shut_down(Shutdown::Stopped);
  }
}

}  // namespace cistern
