#include "pooler/kernel/task_pool.h"

#include <pthread.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <chrono>
#include <cstdint>
#include <system_error>
#include <thread>
#include <utility>

namespace cistern {
namespace {

// On Linux, niceness belongs to the thread. It sets a share of the CPU, but a thread that wakes
// still waits for the end of this one's time slice, unless its own is shorter. Before Linux 6.12
// the length is ignored. glibc has no wrapper for the call.
void give_way(int niceness) {
  struct {
    std::uint32_t size, policy;
    std::uint64_t flags;
    std::int32_t nice;
    std::uint32_t priority;
    std::uint64_t slice_ns, deadline_ns, period_ns;
  } attributes{};
  if (syscall(SYS_sched_getattr, 0, &attributes, sizeof attributes, 0) != 0) return;
  attributes.nice += niceness;
  attributes.slice_ns = 10'000'000;
  syscall(SYS_sched_setattr, 0, &attributes, 0);
}

}  // namespace

TaskPool::~TaskPool() {
  std::unique_lock lock(mutex_);
  stopping_ = true;
  wake_.notify_all();
  wake_.wait(lock, [this] { return threads_ == 0; });
}

void TaskPool::run(Task task) {
  const std::lock_guard lock(mutex_);
  ++backlog_;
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
  if (niceness_ != 0) give_way(niceness_);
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
    --backlog_;
    lock.lock();
  }
  --threads_;
  if (stopping_) wake_.notify_all();
}

}  // namespace cistern
