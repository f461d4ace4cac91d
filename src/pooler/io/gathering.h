#pragma once

#include <algorithm>
#include <utility>

namespace cistern {

// How many events a loop should wait for before it wakes.
//
// On a core with other work, waking for each event costs two context switches, which is more than
// handling it. The goal climbs while events come fast enough to meet it, and falls when they do
// not.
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
    const int last = std::min(goal_, limit_);
    const bool met = std::exchange(counted_, 0) >= last || last == 1;
    if (rest_ > 0) {
      --rest_;
    } else {
      goal_ = met ? std::min(goal_ + 1, limit_) : last / 2;
      if (!met && goal_ == 1) rest_ = kRest;
    }
    return std::min(goal_, limit_);
  }

 private:
  // Passes without gathering after it has failed, so that sparse traffic seldom waits.
  static constexpr int kRest = 256;

  bool on_ = false;
  bool trickling_ = false;
  int limit_ = 1;
  int goal_ = 1;
  int counted_ = 0;
  int rest_ = 0;
};

}  // namespace cistern
