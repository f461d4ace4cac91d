#pragma once

#include <algorithm>
#include <utility>

namespace cistern {

// How many events a loop should wait for before it wakes.
//
// On a core with other work, waking for each event costs two context switches, which is more than
// handling it. The goal climbs while events come fast enough to meet it, and falls when they do
// not. Some schedulers let events pile up unasked, and waiting for more then only adds timers. So
// there are rests, with a goal of 1, and gathering resumes only if a rest's wake-ups were small.
class Gathering {
 public:
  // `limit` is the most events to wait for.
  void configure(bool on, int limit) {
    on_ = on;
    limit_ = on ? std::max(limit, 1) : 1;
  }

  // A large result is arriving in small pieces: the next wait should let some pile up.
  void note_trickle() { trickling_ = on_; }
  bool take_trickle() { return std::exchange(trickling_, false); }

  // Adds to what the last wait brought. One read may bring the replies of many clients.
  void count(int events) { counted_ += events; }

  // The goal for the next wait, by how the last one went.
  int next_goal() {
    --waits_left_;
    if (goal_ == 1) {
      if (waits_left_ == 0) end_rest();
    } else {
      const int last = std::min(goal_, limit_);
      goal_ = std::exchange(counted_, 0) >= last ? std::min(goal_ + 1, limit_) : last / 2;
      if (goal_ <= 1 || waits_left_ == 0) begin_rest();
    }
    return std::min(goal_, limit_);
  }

 private:
  // In waits. Sparse traffic fails to gather at once, and so spends nearly all its time resting.
  static constexpr int kRest = 256;
  static constexpr int kLongestStretch = 4096;
  // Events a wait.
  static constexpr int kPlenty = 4;

  void begin_rest() {
    goal_ = 1;
    counted_ = 0;
    waits_left_ = kRest;
  }

  void end_rest() {
    if (limit_ == 1 || std::exchange(counted_, 0) >= kPlenty * kRest) return begin_rest();
    goal_ = 2;
    waits_left_ = kLongestStretch;
  }

  bool on_ = false;
  bool trickling_ = false;
  int limit_ = 1;
  int goal_ = 1;
  int waits_left_ = kRest;
  long counted_ = 0;
};

}  // namespace cistern
