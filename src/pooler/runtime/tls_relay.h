#pragma once

#include <atomic>
#include <list>

#include "pooler/runtime/loop_thread.h"

namespace cistern {

// OpenSSL cannot move a connection to another process. So the old process keeps each TLS socket,
// and passes the plain bytes to and from the new one through a socket pair.
class TlsRelay final : Alarm {
 public:
  enum class Peer : std::uint8_t { Client, Server };

  explicit TlsRelay(std::unique_ptr<LoopThread> thread);
  ~TlsRelay() override;

  // For any thread.
  void add(LooseSocket secured, Peer peer, Fd plain);
  int size() const { return size_; }

 private:
  class End;
  class Tunnel;

  void on_alarm() override;

  std::unique_ptr<LoopThread> thread_;
  Loop& loop_;
  std::list<Tunnel> tunnels_;
  std::vector<Tunnel*> ending_;
  Time next_look_;
  std::atomic<int> size_{0};
};

// Spreads connections over relays, whose threads start when they are first needed. It belongs to
// the control thread, and lives until the process exits.
class TlsRelays {
 public:
  explicit TlsRelays(std::size_t threads) : most_threads_(threads) {}

  // Returns the new process's end of the pair; empty if there is no descriptor or thread to be had.
  Fd add(LooseSocket secured, TlsRelay::Peer peer);
  // The connections that are still open.
  int size() const;

 private:
  const std::size_t most_threads_;
  std::vector<std::unique_ptr<TlsRelay>> relays_;
  std::size_t added_ = 0;
};

}  // namespace cistern
