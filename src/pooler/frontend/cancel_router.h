#pragma once

#include <deque>
#include <map>
#include <mutex>

#include "pooler/backend/server.h"
#include "pooler/environment/environment.h"
#include "pooler/session/cancel_key.h"

namespace cistern {

class ClientTable;

// Takes a cancel request to its client, on whichever worker or peer that is. Thread-safe.
class CancelRouter {
 public:
  explicit CancelRouter(Environment& environment) : environment_(environment) {}
  // In the order of the workers, before any thread uses this.
  void add(ClientTable& clients) { tables_.push_back(&clients); }

  void route(std::string_view key, const ConfigPtr& config, CancelReceipt receipt);
  // pg_cancel_backend or pg_terminate_backend of a client, which has been allowed.
  void signal(const ProcessRegistry::Process& process, bool terminates);

  // How many requests are on their way to a peer, and how many wait for their turn.
  std::pair<int, std::size_t> forwards_to(int peer);

 private:
  struct Forward {
    PeerConfig peer;
    CancelKey key;
    ConfigPtr config;
    CancelReceipt receipt;
    Time deadline;
  };
  struct PeerQueue {
    int sending = 0;
    std::deque<Forward> waiting;
  };

  // Runs `unclaimed`, if given, once no worker has turned out to have the client.
  void deliver(const CancelKey& key, const CancelReceipt& receipt, Task unclaimed);
  void forward(PeerConfig peer, CancelKey key, ConfigPtr config, CancelReceipt receipt);
  void send_next(int peer);

  Environment& environment_;
  std::vector<ClientTable*> tables_;
  std::mutex mutex_;
  std::map<int, PeerQueue> peers_;
};

}  // namespace cistern
