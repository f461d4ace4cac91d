#pragma once

#include <chrono>
#include <condition_variable>
#include <cstddef>
#include <cstdint>
#include <deque>
#include <functional>
#include <mutex>
#include <string>
#include <string_view>
#include <thread>

namespace cistern {

// Carries lines from any thread to a writer that may be slow, in batches and in bounded memory.
class LogQueue {
 public:
  // Never called twice at once. `dropped` lines found no room after these.
  using Write = std::function<void(std::string_view lines, std::size_t dropped)>;
  using Callback = std::move_only_function<void()>;

  struct Limits {
    std::size_t bytes = 4 << 20;
    std::chrono::milliseconds gather{1};       // the pause after a batch
    std::chrono::milliseconds patience{1000};  // how long a callback waits for the writer
  };

  LogQueue(Write write, Limits limits) : write_(std::move(write)), limits_(limits) {}
  ~LogQueue();  // writes what is left

  // Until this is called, push() writes by itself.
  void start();

  void push(std::string_view line);

  // As after_logged() and flush_log().
  void after_written(Callback then);
  void flush();

 private:
  struct Waiter {
    std::uint64_t line;  // the count of lines that must be written
    std::chrono::steady_clock::time_point deadline;
    Callback then;
  };

  void run_writer();
  void run_watchdog();
  void release_waiters(std::unique_lock<std::mutex>& lock, std::uint64_t up_to_line);

  const Write write_;
  const Limits limits_;

  std::mutex mutex_;  // for all below
  std::condition_variable wake_writer_;
  std::condition_variable wake_watchdog_;
  std::string pending_;
  std::deque<Waiter> waiters_;
  std::uint64_t pushed_ = 0;
  std::uint64_t written_ = 0;
  std::size_t dropped_ = 0;
  bool stalled_ = false;
  bool watchdog_idle_ = false;
  bool stopping_ = false;
  std::thread writer_;
  std::thread watchdog_;
};

}  // namespace cistern
