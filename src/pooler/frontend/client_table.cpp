#include "pooler/frontend/client_table.h"

namespace cistern {

Client& ClientTable::add(std::unique_ptr<Client> client) {
  DCHECK(loop().is_current());
  const auto [entry, is_new] = clients_.emplace(client->id(), std::move(client));
  CHECK(is_new);
  return *entry->second;
}

void ClientTable::destroy(const Client& client) {
  load_.fetch_sub(1, std::memory_order_relaxed);
  clients_.extract(client.id());
}

Client* ClientTable::find(std::uint64_t id) const {
  DCHECK(loop().is_current());
  const auto found = clients_.find(id);
  return found != clients_.end() ? found->second.get() : nullptr;
}

void ClientTable::for_each(const std::function<void(Client&)>& visit) {
  DCHECK(loop().is_current());
  for (const auto& entry : clients_) visit(*entry.second);
}

CancelKey ClientTable::issue_key(Client& client, bool long_secret) {
  const auto fill = [this](std::span<char> bytes) { worker_.environment().fill_random(bytes); };
  // A peer id leaves only about 32,000 process ids, so they may have to repeat.
  for (int attempts = 1;; ++attempts) {
    const CancelKey key = CancelKey::generate(worker_.settings().peer_id, long_secret, fill);
    if (attempts < 8 && worker_.directory().processes().is_taken(key.pid())) continue;
    if (by_key_.emplace(key.index(), &client).second) return key;
  }
}

Client* ClientTable::find_by_key(std::uint64_t index) const {
  const auto found = by_key_.find(index);
  return found != by_key_.end() ? found->second : nullptr;
}

}  // namespace cistern
