#pragma once

#include <deque>

#include "pooler/net/listener.h"
#include "pooler/proxy/descriptor_reserve.h"
#include "pooler/proxy/worker.h"

namespace cistern {

// Accepts clients, and gives each to the worker that has the fewest. It runs on one worker.
class Acceptor final : Alarm {
 public:
  Acceptor(Worker& home, std::vector<Listener> listeners);
  ~Acceptor() override;

  void tune(const Settings& settings);
  // The Unix socket stays, so that the console can be reached during a shutdown.
  void close_tcp();
  void close_all();
  // While it does not accept, new clients wait in the kernel's backlog.
  void set_accepting(bool accepting);
  std::vector<Listener>& listeners() { return listeners_; }

 private:
  // A connection that got one of the reserve's descriptors. Only its first packet, perhaps after a
  // TLS handshake, tells whether it is a cancel or for the console. Login refuses any other.
  struct Caller {
    std::weak_ptr<Client> client;
    Time since;
  };

  void watch(const Listener& listener);
  void accept_all(const Listener& listener);
  bool make_room(std::deque<Caller>& callers, const DescriptorReserve& reserve);
  bool too_many_logins(const Listener& listener) const;
  void warn(std::string_view why);
  bool turn_away(const Listener& listener);
  void on_alarm() override { set_accepting(true); }

  Worker& home_;
  std::vector<Listener> listeners_;
  std::deque<Caller> tcp_callers_;  // the oldest first
  std::deque<Caller> unix_callers_;
  Fd spare_;  // given up for a moment when descriptors run out, to tell a client why
  Time warned_at_;
};

}  // namespace cistern
