#pragma once

#include <expected>
#include <memory>
#include <string>

#include "pooler/io/loop.h"

namespace cistern {

// A loop on the kernel's own events. Create it on the thread that runs it.
class KernelLoop : public Loop {
 public:
  using Made = std::expected<std::unique_ptr<KernelLoop>, std::string>;
  // These fail, with the reason, where the kernel lacks or forbids what they need.
  static Made make_io_uring(int index);
  static Made make_epoll(int index);

  // Calls `ready` once, when `fd` is readable. `unwatch` must come before `fd` is closed.
  virtual void watch(int fd, Task ready) = 0;
  virtual void unwatch(int fd) = 0;

  // A socket that lives on in another process, or another loop, would go on waking its last one.
  static void deregister(const LooseSocket& socket);

 protected:
  static constexpr Duration kLongestGathering = std::chrono::microseconds(800);
  static constexpr Duration kTrickleWait = std::chrono::microseconds(500);

  explicit KernelLoop(int index);

  // A counter that `wake` raises.
  int doorbell() const { return doorbell_.get(); }

 private:
  void wake() override;

  Fd doorbell_;
};

}  // namespace cistern
