#include "pooler/upgrade/settler.h"

#include <fmt/core.h>

#include "pooler/proxy/acceptor.h"
#include "pooler/proxy/channel_listener.h"
#include "pooler/proxy/client.h"
#include "pooler/proxy/login.h"

namespace cistern {
namespace {

using namespace std::literals;

constexpr Duration kLoginLimit = 3s;
constexpr Duration kDialLimit = 1s;
// Each pause that finds no standstill is followed by a break, and then by one twice as long.
constexpr Duration kFirstPause = 50ms;
constexpr Duration kLastPause = 1600ms;
constexpr Duration kBreak = 100ms;

}  // namespace

Handover::Settler::~Settler() {
  if (diverted_) return;
  standstill_.reset();
  set_paused(false);
  set_accepting(true);
}

void Handover::Settler::divert(std::function<void(int)> task) {
  diverted_ = true;
  standstill_->divert(std::move(task));
}

Handover::Result<> Handover::Settler::settle() {
  set_accepting(false);
  if (!wait_for(&Settler::arrivals, kLoginLimit)) {
    drop_silent_logins();
    if (auto arrived = wait_for(&Settler::arrivals, kBreak); !arrived) return arrived;
  }
  for (Duration limit = kFirstPause;; limit *= 2) {
    auto paused = try_pause(limit);
    if (paused || limit >= kLastPause) return paused;
    set_paused(false);
    for (const Time end = Clock::now() + kBreak; Clock::now() < end;) host_.run_once();
  }
}

Handover::Result<> Handover::Settler::try_pause(Duration limit) {
  proxy_.supervisor().allow_dials(false);
  if (auto dialled = wait_for(&Settler::dials, kDialLimit); !dialled) return dialled;
  paused_at_ = Clock::now();
  set_paused(true);
  return wait_for(&Settler::anything, limit);
}

Handover::Result<> Handover::Settler::wait_for(Check check, Duration limit) {
  const Time deadline = Clock::now() + limit;
  while (true) {
    if (proxy_.shutting_down()) return std::unexpected("the running process is shutting down");
    if (host_.suspended()) return std::unexpected("the running process is suspended");
    const std::string obstacle = (this->*check)();
    if (obstacle.empty()) return {};
    if (Clock::now() >= deadline) return std::unexpected(obstacle + "; try again later");
    std::this_thread::sleep_for(500us);
    proxy_.control().post([] {});  // so that the pass does not wait
    host_.run_once();
  }
}

std::string_view Handover::Settler::doing(Client& client) {
  if (client.subscribed() != nullptr && client.subscribed()->unconfirmed_ > 0 &&
      !client.is_closed()) {
    return "waiting for its pool's listener";
  }
  if (client.admission_ == Client::Admission::Checking ||
      (client.server_ != nullptr && client.server_->link().looking_up())) {
    return "reading the catalog";
  }
  switch (client.state_) {
    case Client::State::Idle:
    case Client::State::Waiting:
    case Client::State::Subscribing:
    case Client::State::Shared:  // just a waiter, once no shared pipeline has a server
    case Client::State::Linked: return client.cancelling() ? "cancelling a query" : "";
    case Client::State::LoggingIn: return client.login_->untouched() ? "" : "logging in";
    case Client::State::AtConsole: return "running a console command";
    // One that does not read its last bytes is not worth a pause.
    case Client::State::Closed: return client.blocked() ? "" : "closing";
  }
  return "busy";
}

std::string Handover::Settler::arrivals() {
  std::string found;
  proxy_.visit_workers([&](Worker& worker) {
    worker.for_each_client([&](Client& client) {
      const bool slow =
          client.state_ == Client::State::LoggingIn || client.state_ == Client::State::AtConsole;
      if (!slow || doing(client).empty()) return;
      found = fmt::format("{} is still {}", client.label(), doing(client));
    });
  });
  return found;
}

// Or else anyone who can connect could keep an upgrade from happening.
void Handover::Settler::drop_silent_logins() {
  proxy_.visit_workers([&](Worker& worker) {
    worker.for_each_client([&](Client& client) {
      if (client.state_ != Client::State::LoggingIn) return;
      if (client.login_->untouched() || client.login_->busy()) return;
      client.close("login not finished in time for an upgrade");
    });
  });
}

std::string Handover::Settler::dials() {
  for (const auto& route : proxy_.directory().routes()) {
    if (!proxy_.supervisor().is_dialing(*route)) continue;
    return fmt::format("{}/{} is still connecting to its server", route->database->name,
                       route->user->name);
  }
  return {};
}

// Leaves the workers at a standstill if nothing is in the way.
std::string Handover::Settler::anything() {
  std::string found;
  proxy_.visit_workers([&](Worker& worker) {
    if (found.empty()) found = anything_on(worker);
  });
  if (!found.empty()) return found;
  standstill_.emplace(proxy_);
  found = anything_at_standstill();
  if (!found.empty()) standstill_.reset();
  return found;
}

std::string Handover::Settler::anything_on(Worker& worker) {
  std::string found;
  std::size_t carried = 0;
  worker.for_each_client([&](Client& client) {
    carried += client.server_ != nullptr ? 1 : 0;
    if (found.empty() && !doing(client).empty()) {
      found = fmt::format("{} is still {}", client.label(), doing(client));
    }
  });
  if (worker.index() == 0) {
    for (const auto& route : proxy_.directory().routes()) {
      const ChannelListener* listener = route->listener.get();
      if (listener == nullptr || listener->route_ != route) continue;
      ++carried;
      if (listener->server_ == nullptr || listener->query_running_ || !listener->asked_.empty()) {
        found = fmt::format("{}/{} is still changing the channels that it listens to",
                            route->database->name, route->user->name);
      }
    }
  }
  if (found.empty() && carried != worker.servers().size()) {
    found = "a server is still running a shared pipeline or a query of the pooler's own";
  }
  return found;
}

std::string Handover::Settler::anything_at_standstill() {
  if (!standstill_->complete()) return "the workers are still busy";
  std::size_t servers = 0;
  for (int index = 0; index < proxy_.worker_count(); ++index) {
    if (std::string found = anything_on(proxy_.worker(index)); !found.empty()) return found;
    servers += proxy_.worker(index).servers().size();
  }
  for (const auto& route : proxy_.directory().routes()) servers += route->pool.census().idle;
  if (std::cmp_equal(servers, proxy_.supervisor().count_servers({}))) return {};
  return "a server connection is still closing";
}

void Handover::Settler::set_accepting(bool accepting) {
  proxy_.on_first_worker([&] { proxy_.acceptor_->set_accepting(accepting); });
}

void Handover::Settler::set_paused(bool paused) {
  const bool suspended = paused || host_.suspended();
  proxy_.visit_workers([&](Worker& worker) { worker.set_suspended(suspended); });
  proxy_.supervisor().allow_dials(!paused);
}

}  // namespace cistern
