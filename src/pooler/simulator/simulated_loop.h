#pragma once

#include "pooler/io/loop.h"
#include "pooler/simulator/network.h"

namespace cistern {

// A thread's loop whose passes are events of the world, so that a seed decides how threads
// interleave. Like io_uring it may have a read outstanding, which takes a pass to take back, or
// like epoll it never does.
class SimulatedLoop final : public Loop {
 public:
  SimulatedLoop(simulator::World& world, simulator::Network& network, int index, bool keeps_reads)
      : Loop(index, world.now()), world_(world), network_(network), keeps_reads_(keeps_reads) {}

  // Runs `task` at once, as this loop's thread.
  void run_now(const std::function<void()>& task);

 private:
  void poll(Duration timeout) override;
  bool service(Stream& stream) override;
  void add(Stream& stream) override;
  void remove(Stream& stream) override;
  void wake() override;

  void receive(Stream& stream);
  void run_soon();
  void run_at(Time when);

  simulator::World& world_;
  simulator::Network& network_;
  const bool keeps_reads_;
  std::vector<Stream*> streams_;
  Time next_pass_ = kNever;
  bool woken_ = false;
};

}  // namespace cistern
