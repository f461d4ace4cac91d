#pragma once

#include <absl/container/btree_map.h>
#include <absl/container/flat_hash_map.h>

#include "pooler/frontend/client.h"

namespace cistern {

// Owns one worker's clients, and finds them.
class ClientTable {
 public:
  explicit ClientTable(Worker& worker) : worker_(worker) {}

  // For any thread.
  Loop& loop() const { return worker_.loop(); }
  // Its connections, logged in or not, with those that are on their way to it.
  int load() const { return load_.load(std::memory_order_relaxed); }
  void expect_client() { load_.fetch_add(1, std::memory_order_relaxed); }
  // A callback that runs `then` with the client, on its worker, if it is still there.
  template <typename Then>
  auto callback(std::uint64_t id, Then then) {
    return loop().callback([this, id, then = std::move(then)](auto&&... result) mutable {
      if (Client* client = find(id)) then(*client, std::forward<decltype(result)>(result)...);
    });
  }

  // Follows `expect_client`.
  Client& add(std::unique_ptr<Client> client);
  void destroy(const Client& client);
  Client* find(std::uint64_t id) const;
  bool empty() const { return clients_.empty(); }
  // In the order of their ids. `visit` may close the client, which is destroyed only later.
  void for_each(const std::function<void(Client&)>& visit);

  // A key that no other of this worker's clients has.
  CancelKey issue_key(Client& client, bool long_secret);
  void register_key(Client& client) { by_key_.emplace(client.key().index(), &client); }
  void revoke_key(const CancelKey& key) { by_key_.erase(key.index()); }
  // The rest of a long key is not in its index.
  Client* find_by_key(std::uint64_t index) const;

  ClientCounts& counts() { return counts_; }

 private:
  Worker& worker_;
  absl::btree_map<std::uint64_t, std::unique_ptr<Client>> clients_;
  absl::flat_hash_map<std::uint64_t, Client*> by_key_;
  ClientCounts counts_;
  std::atomic<int> load_{0};
};

}  // namespace cistern
