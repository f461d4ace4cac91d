#include "pooler/frontend/cancel_router.h"

#include "pooler/frontend/client_table.h"
#include "pooler/log/log.h"

namespace cistern {

void CancelRouter::route(std::string_view key, const ConfigPtr& config, CancelReceipt receipt) {
  auto parsed = CancelKey::parse(key);
  if (!parsed) return log_info("ignored a cancel request with a key of {} bytes", key.size());
  const Settings& settings = config->settings;
  const int id = parsed->peer_id();
  if (settings.peer_id != 0 && id != settings.peer_id) {
    const auto peer = config->peers.find(id);
    if (peer == config->peers.end())
      return log_warning("could not find peer {} to forward a cancel request to", id);
    return forward(peer->second, *parsed, config, std::move(receipt));
  }
  // Every instance gets a forwarded request from the first, so none passes it on.
  if (settings.peer_discovery.empty() || parsed->was_forwarded())
    return deliver(*parsed, receipt, nullptr);
  deliver(*parsed, receipt, [this, wanted = *parsed, config, receipt] {
    forward({.host = config->settings.peer_discovery,
             .port = static_cast<std::uint16_t>(config->settings.listen_port),
             .every_address = true},
            wanted, config, receipt);
  });
}

void CancelRouter::deliver(const CancelKey& key, const CancelReceipt& receipt, Task unclaimed) {
  struct Search {
    std::atomic<std::size_t> misses;
    Task unclaimed;
  };
  const auto search = std::make_shared<Search>();
  search->unclaimed = std::move(unclaimed);
  for (ClientTable* table : tables_) {
    table->loop().post([table, key, receipt, search, workers = tables_.size()] {
      Client* client = table->find_by_key(key.index());
      if (client != nullptr && client->key().matches(key)) return client->cancel(receipt);
      if (++search->misses == workers && search->unclaimed) search->unclaimed();
    });
  }
}

void CancelRouter::forward(PeerConfig peer, CancelKey key, ConfigPtr config,
                           CancelReceipt receipt) {
  if (!key.count_hop()) return log_warning("dropped a cancel request forwarded too many times");
  const Settings& settings = config->settings;
  const int id = peer.id;
  const int limit = peer.pool_size.value_or(settings.nominal_pool_size());
  const Time deadline = expiry(environment_.now(), settings.cancel_wait_timeout);
  {
    const std::lock_guard lock(mutex_);
    PeerQueue& queue = peers_[id];
    if (std::ssize(queue.waiting) >= login_limit(settings)) {
      return log_warning("dropped a cancel request: too many are waiting for peer {}", id);
    }
    queue.waiting.push_back(
        {std::move(peer), key, std::move(config), std::move(receipt), deadline});
    if (limit > 0 && queue.sending >= limit) return;
    ++queue.sending;
  }
  send_next(id);
}

void CancelRouter::send_next(int peer) {
  const std::lock_guard lock(mutex_);
  PeerQueue& queue = peers_[peer];
  for (; !queue.waiting.empty() && environment_.now() >= queue.waiting.front().deadline;
       queue.waiting.pop_front()) {
    log_warning("cancel request for peer {} closing because: cancel_wait_timeout", peer);
  }
  if (queue.waiting.empty()) {
    --queue.sending;
    return;
  }
  Forward next = std::move(queue.waiting.front());
  queue.waiting.pop_front();
  environment_.forward_cancel(
      next.peer, std::string(next.key.bytes()), next.deadline, next.config,
      [this, peer, host = next.peer.host, receipt = std::move(next.receipt)](bool arrived) {
        if (!arrived)
          log_warning("could not forward a cancel request to peer {} at {}", peer, host);
        send_next(peer);
      });
}

void CancelRouter::signal(const ProcessRegistry::Process& process, bool terminates) {
  ClientTable* table = tables_[process.worker];
  table->loop().post([table, index = process.key_index, terminates] {
    Client* client = table->find_by_key(index);
    if (client == nullptr) return;
    terminates
        ? client->refuse(Refusal{"57P01", "terminating connection due to administrator command"})
        : client->cancel(nullptr);
  });
}

std::pair<int, std::size_t> CancelRouter::forwards_to(int peer) {
  const std::lock_guard lock(mutex_);
  return {peers_[peer].sending, peers_[peer].waiting.size()};
}

}  // namespace cistern
