#pragma once

#include <deque>

#include "pooler/engine/workers.h"
#include "pooler/kernel/kernel_loop.h"
#include "pooler/net/listener.h"
#include "pooler/runtime/descriptor_reserve.h"
#include "pooler/upgrade/link.h"

namespace cistern {

// Accepts clients, and gives each to the worker that has the fewest. It runs on the first worker,
// and is steered from the control thread, where no call waits.
class Acceptor final : Alarm {
 public:
  Acceptor(Workers& workers, Directory& directory, KernelLoop& first_worker);

  void start(std::vector<Listener> listeners);
  // Follows a reload.
  void tune();
  // The Unix socket stays, so that the console can be reached during a shutdown.
  void close_tcp();
  // Unless they have gone to another process, this removes the sockets' files.
  void close_all(bool handed_over, Task done);
  // While it does not accept, new clients wait in the kernel's backlog. `done` gets a copy of each
  // socket, on any thread.
  void pause(Callback<std::vector<ListeningSocket>> done);
  void resume();

  // Each socket's descriptor and address.
  const std::vector<std::pair<int, Address>>& describe() const { return *described_; }

 private:
  // A connection that got one of the reserve's descriptors. Only its first packet, perhaps after a
  // TLS handshake, tells whether it is a cancel or for the console. Login refuses any other.
  struct Caller {
    std::uint64_t client;
    Time since;
  };

  void set_accepting(bool accepting);
  void watch(const Listener& listener);
  void accept_all(const Listener& listener);
  bool make_room(std::deque<Caller>& callers, const DescriptorReserve& reserve);
  bool too_many_logins(const Listener& listener) const;
  void warn(std::string_view why);
  bool turn_away(const Listener& listener);
  void on_alarm() override { set_accepting(true); }

  Workers& workers_;
  Directory& directory_;
  WorkerParts& home_;
  KernelLoop& loop_;
  std::vector<Listener> listeners_;
  std::deque<Caller> tcp_callers_;  // the oldest first
  std::deque<Caller> unix_callers_;
  Fd spare_;  // given up for a moment when descriptors run out, to tell a client why
  Time warned_at_;
  ControlOwned<std::vector<std::pair<int, Address>>> described_;
};

}  // namespace cistern
