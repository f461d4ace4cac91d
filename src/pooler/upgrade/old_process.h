#pragma once

#include "pooler/upgrade/channel.h"
#include "pooler/upgrade/relay.h"
#include "pooler/upgrade/settler.h"

namespace cistern {

// The running process's side of a live upgrade. It belongs to the control thread.
class OldProcess {
 public:
  // `door` may be empty, if another process has its name.
  OldProcess(Proxy& proxy, Fd door);

  // Returns whether a new process is at the door. Call it after each pass of the control loop: it
  // also closes the door in a shutdown, and opens one whose name has become free.
  bool tend_door();

  // Returns true if the new process now serves, after which the proxy must not be used. If not,
  // the reason is logged and everything is as before.
  bool hand_over(Handover::Settler::Host host);

  // Returns when no TLS connection that was handed over is left, or on SIGQUIT from `signals`.
  void relay_to_the_end(const Fd& signals);

 private:
  void watch_door();
  Handover::Result<> hand_over_to(UpgradeChannel& channel, pid_t pid, Handover::Settler::Host host);

  Proxy& proxy_;
  Fd door_;
  bool asked_ = false;
  Time tried_at_;
  std::deque<TlsRelay> relays_;  // one for each worker's thread
  std::atomic<int> relaying_{0};
};

}  // namespace cistern
