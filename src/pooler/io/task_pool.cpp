#include "pooler/io/task_pool.h"

#include <pthread.h>
#include <sys/resource.h>
#include <unistd.h>

#include <chrono>
#include <system_error>
#include <thread>
#include <utility>

namespace cistern {

TaskPool::~TaskPool() {
  std::unique_lock lock(mutex_);
  stopping_ = true;
  wake_.notify_all();
  wake_.wait(lock, [this] { return threads_ == 0; });
}

void TaskPool::run(Task task) {
  const std::lock_guard lock(mutex_);
  tasks_.push_back(std::move(task));
  if (std::cmp_less_equal(tasks_.size(), idle_) || threads_ == max_threads_) {
    wake_.notify_one();
    return;
  }
  try {
    std::thread([this] { serve(); }).detach();
    ++threads_;
  } catch (const std::system_error&) {
    // Out of threads: the task waits for one that runs, or for the next attempt to start one.
    wake_.notify_one();
  }
}

void TaskPool::serve() {
  pthread_setname_np(pthread_self(), name_.c_str());
  // On Linux, niceness belongs to the thread.
  if (niceness_ != 0) {
    setpriority(PRIO_PROCESS, gettid(), getpriority(PRIO_PROCESS, gettid()) + niceness_);
  }
  std::unique_lock lock(mutex_);
  while (true) {
    ++idle_;
    wake_.wait_for(lock, std::chrono::seconds(10), [this] { return stopping_ || !tasks_.empty(); });
    --idle_;
    if (tasks_.empty()) break;
    Task task = std::move(tasks_.front());
    tasks_.pop_front();
    lock.unlock();
    task();
    task = nullptr;
    lock.lock();
  }
  --threads_;
  if (stopping_) wake_.notify_all();
}

}  // namespace cistern
