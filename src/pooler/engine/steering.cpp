#include "pooler/engine/steering.h"

#include "pooler/log/log.h"

namespace cistern {

Steering::Steering(Loop& loop, const ConfigPtr& config, Directory& directory,
                   Supervisor& supervisor, Lenders& lenders, Workers& workers, ConsolePort& console)
    : loop_(loop),
      config_(config),
      directory_(directory),
      supervisor_(supervisor),
      lenders_(lenders),
      workers_(workers),
      console_(console) {
  loop.after_each_pass([this] { stop_if_finished(); });
}

void Steering::set_opening_servers(bool opens) {
  Supervisor::Orders orders = supervisor_.orders();
  orders.opens_servers = opens;
  supervisor_.follow(orders);
}

void Steering::set_paused(std::string_view database, bool paused) {
  Supervisor::Orders orders = supervisor_.orders();
  (database.empty() ? orders.paused : *directory_.database(database)->paused) = paused;
  orders.draining = mode_.shutdown == Shutdown::WaitForServers || orders.draining;
  supervisor_.follow(orders);
  for (const RoutePtr& route : directory_.routes()) {
    if (paused && (database.empty() || route->database->name == database))
      lenders_.prompt_borrowers(route, true);
  }
}

void Steering::set_blocks(std::set<std::uint64_t> fingerprints) {
  blocks_ = std::move(fingerprints);
  workers_.tell([blocks = blocks_](WorkerParts& parts) {
    parts.worker.queries().set_blocks(blocks);
    parts.clients.for_each([](Client& client) { client.follow_blocks(); });
  });
}

void Steering::publish_mode() {
  DCHECK(loop_.is_current());
  workers_.tell([mode = mode_](WorkerParts& parts) {
    parts.worker.set_mode(mode);
    // Waiters first, so that in a live upgrade no newer request overtakes them.
    for (const bool waiters : {true, false}) {
      parts.clients.for_each([&](Client& client) {
        if ((client.place_in_queue() != nullptr) == waiters) client.advance();
      });
    }
  });
}

void Steering::set_suspended(bool suspended) {
  if (std::exchange(mode_.suspended, suspended) != suspended) publish_mode();
}

void Steering::set_handover(HandoverPhase phase, Successor* successor) {
  workers_.tell([successor](WorkerParts& parts) { parts.host.successor = successor; });
  mode_.handover = phase;
  publish_mode();
}

void Steering::shut_down(Shutdown how) {
  mode_.shutdown = how;
  mode_.suspended = false;
  publish_mode();
  if (how == Shutdown::WaitForServers) set_paused({}, true);
  if (how == Shutdown::Stopped) console_.connect(nullptr);
}

// A server is free before its client has read everything. This waits for that, up to
// suspend_timeout.
void Steering::stop_if_finished() {
  const bool servers = mode_.shutdown == Shutdown::WaitForServers;
  const bool clients =
      mode_.shutdown == Shutdown::WaitForClients || mode_.shutdown == Shutdown::DismissClients;
  const bool finished = servers ? supervisor_.count_servers({}) == 0
                                : clients && directory_.clients() <= directory_.console()->clients;
  if (!finished || loop_.now() < next_look_at_) return;
  if (exit_by_ == Time()) exit_by_ = expiry(loop_.now(), config_->settings.suspend_timeout);
  next_look_at_ = kNever;
  const auto sent = std::make_shared<bool>(true);
  workers_.ask(
      [sent](WorkerParts& parts) {
        parts.clients.for_each([&](const Client& client) { *sent &= client.backlog() == 0; });
      },
      [this, sent, servers] {
        next_look_at_ = loop_.now() + std::chrono::milliseconds(1);
        if (mode_.shutdown == Shutdown::Stopped || (!*sent && loop_.now() < exit_by_)) return;
        log_info("{} connections dropped, exiting", servers ? "server" : "client");
        shut_down(Shutdown::Stopped);
      });
}

}  // namespace cistern
