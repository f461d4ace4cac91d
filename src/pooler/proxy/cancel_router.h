#pragma once

#include <deque>
#include <map>
#include <mutex>

#include "pooler/proxy/runtime.h"
#include "pooler/session/cancel_key.h"
#include "pooler/wire/time.h"

namespace cistern {

class Proxy;

// Keeps a cancel request's connection open; its sender takes the close to mean "done".
using CancelReceipt = std::shared_ptr<void>;

// Takes a cancel request to its client, on whichever worker or peer that is. Thread-safe.
class CancelRouter {
 public:
  explicit CancelRouter(Proxy& proxy) : proxy_(proxy) {}

  void route(std::string_view key, std::shared_ptr<const Runtime> runtime, CancelReceipt receipt);

  // How many requests are on their way to a peer, and how many wait for their turn.
  std::pair<int, std::size_t> forwards_to(int peer);

 private:
  struct Forward {
    CancelKey key;
    std::shared_ptr<const Runtime> runtime;
    CancelReceipt receipt;
    Time deadline;
  };
  struct PeerQueue {
    int senders = 0;
    std::deque<Forward> waiting;
  };

  void send_waiting(int peer);
  void send(const Forward& forward);

  Proxy& proxy_;
  std::mutex mutex_;
  std::map<int, PeerQueue> peers_;
};

}  // namespace cistern
