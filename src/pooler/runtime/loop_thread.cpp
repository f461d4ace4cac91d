#include "pooler/runtime/loop_thread.h"

#include <pthread.h>

#include <future>

namespace cistern {

std::expected<std::unique_ptr<LoopThread>, std::string> LoopThread::start(std::string name,
                                                                          int index,
                                                                          IoBackend backend) {
  std::unique_ptr<LoopThread> made(new LoopThread);
  std::promise<std::string> started;
  auto failure = started.get_future();
  made->thread_ = std::thread([self = made.get(), name = std::move(name), index, backend,
                               started = std::move(started)]() mutable {
    pthread_setname_np(pthread_self(), name.c_str());
    auto loop = backend == IoBackend::IoUring ? KernelLoop::make_io_uring(index)
                                              : KernelLoop::make_epoll(index);
    if (!loop) return started.set_value(loop.error());
    self->loop_ = std::move(*loop);
    started.set_value({});
    while (!self->stopping_) self->loop_->run_once(kNever);
  });
  if (std::string reason = failure.get(); !reason.empty())
    return std::unexpected(std::move(reason));
  return made;
}

LoopThread::~LoopThread() {
  if (loop_) loop_->post([this] { stopping_ = true; });
  thread_.join();
}

}  // namespace cistern
