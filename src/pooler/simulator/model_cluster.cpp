#include "pooler/simulator/model_cluster.h"

#include <algorithm>

#include "pooler/wire/writer.h"

namespace cistern::simulator {

using namespace std::literals;

// Backend

void Backend::on_data(std::string_view bytes) {
  in_.append(bytes);
  wake();
}

bool Backend::has_request() const {
  const auto request = peek_message(in_.view());
  require(!request || request->valid(), "a server got a message of an impossible length");
  return request && request->whole();
}

bool Backend::can_work() const {
  return !closed() && !congested() && host.health == ModelHost::Health::Up && has_request();
}

bool Backend::at_rest(std::string_view on_its_way) const {
  const std::string unread = std::string(in_.view()) + std::string(on_its_way);
  std::string_view rest = unread;
  while (const auto request = take_message(rest)) {
    if (!"Hdcf"sv.contains(request->type)) return false;  // outside a COPY, these have no reply
  }
  return rest.empty() && unsent_.empty() && sql().status() == 'I';
}

void Backend::wake() {
  if (!can_work() || std::exchange(working_, true)) return;
  world_.within(world_.one_in(6) ? 8ms : 200us, [this] { work(); });
}

void Backend::work() {
  constexpr std::size_t kSendBuffer = 800;
  working_ = false;
  while (can_work()) {
    const Message request = *peek_message(in_.view());
    if (request.type == frontend::kTerminate) return close();
    if (session_.handle(request, unsent_) || unsent_.size() > kSendBuffer) {
      out().append(unsent_.view());
      unsent_.clear();
    }
    in_.consume(request.size);
    if (world_.one_in(5)) break;
  }
  if (!has_request()) session_.set_cancelled(false);
  flush();
  wake();
}

void Backend::kill() {
  if (closed()) return;
  world_.note(name(), "is killed");
  if (world_.one_in(2)) return abort();
  write_error(out(), "FATAL", "57P01", "terminating connection due to administrator command");
  close();
}

// ModelCluster

ModelCluster::ModelCluster(World& world)
    : world_(world), hosts_(world.between(2, 3)), primary_(&hosts_[world.between(0, 1)]) {
  primary_->standby = false;
}

Backend& ModelCluster::connect(std::size_t host) {
  return backends_.emplace_back(
      world_, fmt::format("backend {} on host {}", backends_.size() + 1, host), hosts_[host]);
}

int ModelCluster::open_backends() const {
  return static_cast<int>(
      std::ranges::count_if(backends_, [](const Backend& each) { return !each.closed(); }));
}

void ModelCluster::kill_a_backend() {
  const int count = static_cast<int>(backends_.size());
  if (count > 0) backends_[world_.between(std::max(count - 3, 0), count - 1)].kill();
}

void ModelCluster::fail_primary() {
  ModelHost& host = *primary_;
  if (host.health != ModelHost::Health::Up) return;
  const bool stops = world_.one_in(2);
  world_.note("the primary", stops ? "stops" : "is cut off");
  host.health = stops ? ModelHost::Health::Stopped : ModelHost::Health::Unreachable;
  for (Backend& backend : backends_) {
    if (stops && &backend.host == &host) backend.kill();
  }
  if (!world_.one_in(4)) world_.within(30ms, [this] { promote(); });
  world_.within(150ms, [this, &host] { recover(host); });
}

void ModelCluster::promote() {
  const auto standby = std::ranges::find_if(hosts_, [](const ModelHost& host) {
    return host.standby && host.health == ModelHost::Health::Up;
  });
  if (standby == hosts_.end()) return;
  world_.note(fmt::format("host {}", standby - hosts_.begin()), "is promoted");
  world_.count(Count::Promotions);
  standby->standby = false;
  standby->timeline = primary_->timeline + 1;
  primary_ = &*standby;
}

void ModelCluster::recover(ModelHost& host) {
  if (&host != primary_ && host.health == ModelHost::Health::Stopped && world_.one_in(2)) {
    host.standby = true;
    host.timeline = primary_->timeline;
  }
  world_.note(fmt::format("host {}", &host - hosts_.data()), "is back");
  host.health = ModelHost::Health::Up;
  for (Backend& backend : backends_) backend.wake();
}

}  // namespace cistern::simulator
