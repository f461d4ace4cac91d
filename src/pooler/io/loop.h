#pragma once

#include <map>
#include <mutex>
#include <vector>

#include "pooler/base/check.h"
#include "pooler/base/task.h"
#include "pooler/io/gathering.h"
#include "pooler/io/stream.h"
#include "pooler/wire/time.h"

namespace cistern {

// Something that a loop wakes at a time. It may be woken early, and should then ask again.
class Alarm {
 public:
  Alarm() = default;
  Alarm(const Alarm&) = delete;
  virtual ~Alarm() { clear_alarm(); }
  virtual void on_alarm() = 0;

  // Setting it later than it stands costs nothing, so a busy client sets its own freely.
  void set_alarm(Loop& loop, Time when) {
    if (when < set_for_) move_to(loop, when);
  }
  void clear_alarm();

 private:
  void move_to(Loop& loop, Time when);

  Time set_for_ = kNever;
  Loop* loop_ = nullptr;
  std::multimap<Time, Alarm*>::iterator place_;
};

// One thread's event loop. Each pass sends what the last one produced, waits once, hands out what
// arrived, and then runs the mailbox and the alarms.
//
// Only `post` and `index` may be called from other threads.
class Loop {
 public:
  static constexpr int kControl = -1;

  Loop(const Loop&) = delete;
  virtual ~Loop() = default;

  // A worker's number, or kControl.
  int index() const { return index_; }
  // Whether the caller is on the thread of this loop, or of the one with this index.
  bool is_current() const { return current_loop == this; }
  static bool is_current(int index) { return current_loop && current_loop->index_ == index; }

  // Runs one pass, waiting no longer than until `deadline`.
  void run_once(Time deadline);
  // When the current pass began.
  Time now() const { return now_; }

  // Runs `task` in the loop's next pass. Tasks run in the order of their posting.
  void post(Task task);
  // A callback for any thread, which has `then` run here with its result.
  template <typename Then>
  auto callback(Then then) {
    return [this, then = std::move(then)](auto... result) mutable {
      post([then = std::move(then), ... result = std::move(result)]() mutable {
        then(std::move(result)...);
      });
    };
  }

  // Runs `task` at the end of every pass.
  void after_each_pass(Task task) { pass_tasks_.push_back(std::move(task)); }
  // Says that those tasks have new work. If a wait comes before them, it is skipped.
  void hurry() { hurried_ = true; }

  struct Counts {
    std::uint64_t passes = 0;
    std::uint64_t messages = 0;  // tasks posted to it
  };
  const Counts& counts() const { return counts_; }
  Gathering& gathering() { return gathering_; }

  // The most that one read of a stream gives, by its pace. A chatty one may get more.
  static constexpr std::size_t kChattyRead = 2 << 10;
  static constexpr std::size_t kBulkRead = 128 << 10;

 protected:
  Loop(int index, Time now) : index_(index), now_(now) {}

  // Waits for events, calls `begin_pass`, and hands the events out.
  virtual void poll(Duration timeout) = 0;
  // Starts or stops the stream's reads and writes; returns whether none is outstanding.
  virtual bool service(Stream& stream) = 0;
  virtual void add(Stream& stream) = 0;
  virtual void remove(Stream& stream) = 0;
  // Any thread may call this. It ends `poll`, which must then call `note_mail`.
  virtual void wake() = 0;

  static void set_current(Loop* loop) { current_loop = loop; }
  void begin_pass(Time now) { now_ = now; }
  void schedule(Stream& stream) {
    if (!std::exchange(stream.scheduled_, true)) scheduled_.push_back(&stream);
  }
  void note_mail() { has_mail_ = true; }
  // When the next pass is due, if nothing arrives.
  Time next_due() const;

 private:
  friend class Alarm;
  friend class Stream;

  void run_mail();
  void run_alarms();
  void service_scheduled();
  void let_go(Stream& stream);

  static inline thread_local Loop* current_loop = nullptr;

  const int index_;
  Time now_;
  Gathering gathering_;
  Counts counts_;
  std::vector<Stream*> scheduled_;
  std::vector<Stream*> servicing_;
  std::multimap<Time, Alarm*> alarms_;
  std::vector<Task> pass_tasks_;
  bool has_mail_ = false;
  bool hurried_ = false;
  std::vector<Task> running_;

  std::mutex mailbox_mutex_;
  std::vector<Task> mailbox_;
};

// A member of a shared object that only the control thread may use.
template <typename T>
class ControlOwned {
 public:
  T& operator*() {
    DCHECK(Loop::is_current(Loop::kControl));
    return value_;
  }
  const T& operator*() const {
    DCHECK(Loop::is_current(Loop::kControl));
    return value_;
  }
  T* operator->() { return &**this; }
  const T* operator->() const { return &**this; }

 private:
  T value_{};
};

}  // namespace cistern
