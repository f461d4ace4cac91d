#include "pooler/proxy/cancel_router.h"

#include "pooler/log/log.h"
#include "pooler/proxy/client.h"
#include "pooler/proxy/proxy.h"

namespace cistern {

void CancelRouter::route(std::string_view key, std::shared_ptr<const Runtime> runtime,
                         CancelReceipt receipt) {
  auto parsed = CancelKey::parse(key);
  if (!parsed) return log_info("ignored a cancel request with a key of {} bytes", key.size());
  const Settings& settings = runtime->settings();
  const int id = parsed->peer_id();
  if (settings.peer_id == 0 || id == settings.peer_id) {
    for (int index = 0; index < proxy_.worker_count(); ++index) {
      Worker& worker = proxy_.worker(index);
      worker.post([&worker, wanted = *parsed, receipt] {
        if (Client* client = worker.find_by_key(wanted)) client->cancel(receipt);
      });
    }
    return;
  }
  const auto peer = runtime->config.peers.find(id);
  if (peer == runtime->config.peers.end()) {
    return log_warning("could not find peer {} to forward a cancel request to", id);
  }
  if (!parsed->count_hop()) return log_warning("dropped a cancel request forwarded too many times");
  const int limit = peer->second.pool_size.value_or(settings.default_pool_size);
  const Time deadline = expiry(Clock::now(), settings.cancel_wait_timeout);
  const std::lock_guard lock(mutex_);
  PeerQueue& queue = peers_[id];
  if (std::ssize(queue.waiting) >= login_limit(settings)) {
    return log_warning("dropped a cancel request: too many are waiting for peer {}", id);
  }
  queue.waiting.push_back({*parsed, std::move(runtime), std::move(receipt), deadline});
  if (limit > 0 && queue.senders >= limit) return;
  ++queue.senders;
  proxy_.blocking().run([this, id] { send_waiting(id); });
}

void CancelRouter::send_waiting(int peer) {
  while (true) {
    std::unique_lock lock(mutex_);
    PeerQueue& queue = peers_[peer];
    if (queue.waiting.empty()) {
      --queue.senders;
      return;
    }
    const Forward forward = std::move(queue.waiting.front());
    queue.waiting.pop_front();
    lock.unlock();
    send(forward);
  }
}

void CancelRouter::send(const Forward& forward) {
  const PeerConfig& peer = forward.runtime->config.peers.at(forward.key.peer_id());
  if (Clock::now() >= forward.deadline) {
    return log_warning("cancel request for peer {} closing because: cancel_wait_timeout", peer.id);
  }
  const auto addresses = is_socket_directory(peer.host)
                             ? std::vector{Address::unix_socket(peer.port)}
                             : proxy_.resolver().resolve(peer.host, peer.port, forward.deadline);
  if (!addresses ||
      !send_cancel({peer.host, addresses->front()}, forward.key.bytes(), *forward.runtime, false)) {
    log_warning("could not forward a cancel request to peer {}", peer.id);
  }
}

std::pair<int, std::size_t> CancelRouter::forwards_to(int peer) {
  const std::lock_guard lock(mutex_);
  return {peers_[peer].senders, peers_[peer].waiting.size()};
}

}  // namespace cistern
