#include "pooler/log/queue.h"

#include <csignal>
#include <future>
#include <utility>

namespace cistern {

LogQueue::~LogQueue() {
  if (!writer_.joinable()) return;
  {
    const std::lock_guard lock(mutex_);
    stopping_ = true;
  }
  wake_writer_.notify_one();
  wake_watchdog_.notify_one();
  writer_.join();
  watchdog_.join();
}

void LogQueue::start() {
  const std::lock_guard lock(mutex_);
  if (writer_.joinable()) return;
  // Threads inherit the mask. A signal meant for the main thread must not land on these.
  sigset_t all;
  sigset_t previous;
  sigfillset(&all);
  pthread_sigmask(SIG_SETMASK, &all, &previous);
  writer_ = std::thread(&LogQueue::run_writer, this);
  watchdog_ = std::thread(&LogQueue::run_watchdog, this);
  pthread_sigmask(SIG_SETMASK, &previous, nullptr);
  pthread_setname_np(writer_.native_handle(), "log");
  pthread_setname_np(watchdog_.native_handle(), "log watchdog");
}

void LogQueue::push(std::string_view line) {
  std::unique_lock lock(mutex_);
  if (!writer_.joinable()) {
    write_(line, 0);
    return;
  }
  const bool first = pending_.empty();
  if (!first && pending_.size() + line.size() > limits_.bytes) {
    ++dropped_;
    return;
  }
  pending_ += line;
  ++pushed_;
  lock.unlock();
  if (first) wake_writer_.notify_one();
}

void LogQueue::after_written(Callback then) {
  std::unique_lock lock(mutex_);
  if (written_ == pushed_ || stalled_ || dropped_ > 0) {
    lock.unlock();
    then();
    return;
  }
  waiters_.push_back(
      {pushed_, std::chrono::steady_clock::now() + limits_.patience, std::move(then)});
  const bool wake_watchdog = std::exchange(watchdog_idle_, false);
  lock.unlock();
  wake_writer_.notify_one();
  if (wake_watchdog) wake_watchdog_.notify_one();
}

void LogQueue::flush() {
  std::promise<void> promise;
  const std::future<void> done = promise.get_future();
  after_written([promise = std::move(promise)]() mutable { promise.set_value(); });
  done.wait();
}

void LogQueue::run_writer() {
  std::string batch;
  std::chrono::steady_clock::time_point next_batch;
  std::unique_lock lock(mutex_);
  while (true) {
    wake_writer_.wait(lock, [&] { return stopping_ || !pending_.empty(); });
    if (pending_.empty()) return;
    wake_writer_.wait_until(lock, next_batch, [&] { return stopping_ || !waiters_.empty(); });

    batch.swap(pending_);
    const std::uint64_t last = pushed_;
    const std::size_t dropped = std::exchange(dropped_, 0);
    lock.unlock();
    write_(batch, dropped);
    batch.clear();
    next_batch = std::chrono::steady_clock::now() + limits_.gather;
    lock.lock();

    written_ = last;
    stalled_ = false;
    release_waiters(lock, written_);
  }
}

// A writer stuck on a full pipe or a dead disk cannot release its own waiters.
void LogQueue::run_watchdog() {
  std::unique_lock lock(mutex_);
  while (!stopping_) {
    if (waiters_.empty()) {
      watchdog_idle_ = true;
      wake_watchdog_.wait(lock);
    } else if (const auto deadline = waiters_.front().deadline;
               std::chrono::steady_clock::now() < deadline) {
      wake_watchdog_.wait_until(lock, deadline);
    } else {
      stalled_ = written_ != pushed_;
      release_waiters(lock, pushed_);
    }
  }
}

void LogQueue::release_waiters(std::unique_lock<std::mutex>& lock, std::uint64_t up_to_line) {
  while (!waiters_.empty() && waiters_.front().line <= up_to_line) {
    Callback then = std::move(waiters_.front().then);
    waiters_.pop_front();
    lock.unlock();
    then();
    then = nullptr;  // its captures may log as they are destroyed
    lock.lock();
  }
}

}  // namespace cistern
