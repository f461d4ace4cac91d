#pragma once

#include <thread>

#include "pooler/config/keywords.h"
#include "pooler/kernel/kernel_loop.h"

namespace cistern {

// A thread that runs one loop, until this is destroyed.
class LoopThread {
 public:
  // Returns once the thread runs, or with the reason why `backend` cannot be used.
  static std::expected<std::unique_ptr<LoopThread>, std::string> start(std::string name, int index,
                                                                       IoBackend backend);
  ~LoopThread();

  KernelLoop& loop() const { return *loop_; }

 private:
  LoopThread() = default;

  std::unique_ptr<KernelLoop> loop_;
  bool stopping_ = false;
  std::thread thread_;
};

}  // namespace cistern
