#include "pooler/frontend/cancel_router.h"

#include "pooler/frontend/client_table.h"
#include "pooler/log/log.h"

namespace cistern {

void CancelRouter::route(std::string_view key, ConfigPtr config, CancelReceipt receipt) {
  auto parsed = CancelKey::parse(key);
  if (!parsed) return log_info("ignored a cancel request with a key of {} bytes", key.size());
  const Settings& settings = config->settings;
  const int id = parsed->peer_id();
  if (settings.peer_id == 0 || id == settings.peer_id) {
    for (ClientTable* table : tables_) {
      table->loop().post([table, wanted = *parsed, receipt] {
        Client* client = table->find_by_key(wanted.index());
        if (client != nullptr && client->key().matches(wanted)) client->cancel(receipt);
      });
    }
    return;
  }

  const auto peer = config->peers.find(id);
  if (peer == config->peers.end())
    return log_warning("could not find peer {} to forward a cancel request to", id);
  if (!parsed->count_hop()) return log_warning("dropped a cancel request forwarded too many times");
  const int limit = peer->second.pool_size.value_or(settings.default_pool_size);
  const Time deadline = expiry(environment_.now(), settings.cancel_wait_timeout);
  {
    const std::lock_guard lock(mutex_);
    PeerQueue& queue = peers_[id];
    if (std::ssize(queue.waiting) >= login_limit(settings)) {
      return log_warning("dropped a cancel request: too many are waiting for peer {}", id);
    }
    queue.waiting.push_back({*parsed, std::move(config), std::move(receipt), deadline});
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
      next.config->peers.at(peer), std::string(next.key.bytes()), next.deadline, next.config,
      [this, peer, receipt = std::move(next.receipt)](bool arrived) {
        if (!arrived) log_warning("could not forward a cancel request to peer {}", peer);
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
