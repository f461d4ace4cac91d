#pragma once

#include <atomic>
#include <condition_variable>
#include <deque>
#include <mutex>
#include <string>

#include "pooler/base/task.h"

namespace cistern {

// Threads for work that blocks or computes, started on demand and ended when idle.
class TaskPool {
 public:
  // `niceness` is added to that of its threads, so that queries go first on a busy core.
  TaskPool(std::string name, int max_threads, int niceness = 0)
      : name_(std::move(name)), max_threads_(max_threads), niceness_(niceness) {}

  // Waits for the tasks that were given.
  ~TaskPool();

  void run(Task task);
  // The tasks that have been given, and have yet to end.
  int backlog() const { return backlog_; }

 private:
  void serve();

  const std::string name_;
  const int max_threads_;
  const int niceness_;
  std::atomic<int> backlog_{0};
  std::mutex mutex_;
  std::condition_variable wake_;
  std::deque<Task> tasks_;
  int threads_ = 0;
  int idle_ = 0;
  bool stopping_ = false;
};

}  // namespace cistern
