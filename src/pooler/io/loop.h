#pragma once

#include <expected>
#include <functional>
#include <memory>
#include <mutex>
#include <string>
#include <vector>

#include "pooler/io/fd.h"
#include "pooler/io/gathering.h"
#include "pooler/io/stream.h"
#include "pooler/io/task_pool.h"
#include "pooler/wire/time.h"

namespace cistern {

// One thread's event loop. Each pass waits once, hands out what arrived, runs the mailbox, and then
// sends everything that the pass produced.
//
// Create a loop on the thread that runs it. Only `post` and `has_mail` may be called from other
// threads.
class Loop {
 public:
  // Fails, with the reason, where the kernel lacks or forbids what it needs.
  static std::expected<std::unique_ptr<Loop>, std::string> make_io_uring();
  static std::expected<std::unique_ptr<Loop>, std::string> make_epoll();

  Loop(const Loop&) = delete;
  virtual ~Loop() = default;

  // Runs one pass, waiting no longer than until `deadline`.
  void run_once(Time deadline);

  // Runs `task` in the loop's next pass. Tasks run in the order of their posting.
  void post(Task task);
  bool has_mail();
  // For a loop that will not run again: frees what its tasks hold.
  void discard_mail();

  // Says that the caller of `run_once` has new work. If this pass has yet to wait, it does not.
  void hurry() { hurried_ = true; }

  struct Counts {
    std::uint64_t passes = 0;
    std::uint64_t messages = 0;  // tasks posted to it
  };
  const Counts& counts() const { return counts_; }

  Gathering& gathering() { return gathering_; }

  // When the current pass began.
  Time now() const { return now_; }

  // Calls `ready` once, when `fd` is readable. `unwatch` must come before `fd` is closed.
  virtual void watch(int fd, Task ready) = 0;
  virtual void unwatch(int fd) = 0;

  // The most that one read of a stream gives, by its pace. A chatty one may get more.
  static constexpr std::size_t kChattyRead = 2 << 10;
  static constexpr std::size_t kBulkRead = 128 << 10;

 protected:
  static constexpr Duration kLongestGathering = std::chrono::microseconds(800);

  static constexpr Duration kTrickleWait = std::chrono::microseconds(500);

  Loop();

  // Waits for events, calls `begin_pass`, and hands the events out.
  virtual void poll(Duration timeout) = 0;
  // Starts or stops the stream's reads and writes; returns whether none is outstanding.
  virtual bool service(Stream& stream) = 0;
  virtual void add(Stream& stream) = 0;
  virtual void remove(Stream& stream) = 0;

  void begin_pass() { now_ = Clock::now(); }
  void schedule(Stream& stream) {
    if (!std::exchange(stream.scheduled_, true)) scheduled_.push_back(&stream);
  }

  // A counter that other threads raise to end `poll`, which must then call `note_mail`.
  int doorbell() const { return doorbell_.get(); }
  void note_mail() { has_mail_ = true; }

 private:
  friend class Stream;

  void run_mail();
  void service_scheduled();
  void let_go(Stream& stream);

  Gathering gathering_;
  Counts counts_;
  Time now_ = Clock::now();
  std::vector<Stream*> scheduled_;
  std::vector<Stream*> servicing_;
  bool has_mail_ = false;
  bool hurried_ = false;
  std::vector<Task> running_;

  Fd doorbell_;
  std::mutex mailbox_mutex_;
  std::vector<Task> mailbox_;
};

}  // namespace cistern
