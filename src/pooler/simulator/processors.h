#pragma once

#include <deque>

#include "pooler/simulator/world.h"

namespace cistern::simulator {

// A host's CPU cores. A backend keeps one until it has nothing more to do.
class Processors {
 public:
  Processors(World& world, int cores, Duration its_read_cost)
      : read_cost(its_read_cost), world_(world), free_(cores) {}

  // Runs `work` once a core is free and has woken its process. It must end in `release`.
  void acquire(Task work) {
    waiting_.push_back(std::move(work));
    hand_out();
  }
  void release() {
    ++free_;
    hand_out();
  }

  const Duration read_cost;

 private:
  void hand_out() {
    constexpr auto kWakeUp = std::chrono::microseconds(20);
    for (; free_ > 0 && !waiting_.empty(); --free_, waiting_.pop_front())
      world_.after(kWakeUp, std::move(waiting_.front()));
  }

  World& world_;
  int free_;
  std::deque<Task> waiting_;
};

}  // namespace cistern::simulator
