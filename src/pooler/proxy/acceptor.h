#pragma once

#include "pooler/net/listener.h"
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
  void watch(const Listener& listener);
  void accept_all(const Listener& listener);
  bool leaves_too_few(const Fd& socket) const;
  bool too_many_logins(const Listener& listener) const;
  void warn(std::string_view why);
  bool turn_away(const Listener& listener);
  void on_alarm() override { set_accepting(true); }

  Worker& home_;
  std::vector<Listener> listeners_;
  Fd spare_;  // given up for a moment when descriptors run out, to tell a client why
  Time warned_at_;
};

}  // namespace cistern
