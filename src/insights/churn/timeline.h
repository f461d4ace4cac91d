#pragma once

#include <array>
#include <cstdint>
#include <map>
#include <vector>

namespace cistern::insights {

// How the number of open sessions moved during a stretch of time, whatever it was before. Because
// stretches compose, logs can be read in any order and the level worked out afterwards.
class Movement {
 public:
  void change(int sessions);
  void restart();
  void append(const Movement& later);

  std::int64_t peak(std::int64_t before) const;
  std::int64_t after(std::int64_t before) const;

 private:
  std::int32_t net_ = 0;   // since the last restart, or else since the start
  std::int32_t rise_ = 0;  // the highest net_ before any restart
  std::int32_t peak_since_restart_ = 0;
  bool restarted_ = false;
};

// What is counted over time. The last two matter only in logs that lack "connection authorized".
enum Counter : std::uint8_t { Connections, Disconnections, Failures, Receipts, Authentications };
inline constexpr std::size_t kCounters = 5;

struct Slice {
  std::array<std::int32_t, kCounters> counts{};
  float short_session_seconds = 0;  // the summed length of the short sessions that ended here
  Movement movement;

  void append(const Slice& later);
};

struct Peak {
  std::int64_t count = 0;
  std::int64_t time = 0;

  void offer(std::int64_t candidate, std::int64_t when) {
    if (candidate > count || (candidate == count && when < time)) *this = {candidate, when};
  }
};

struct TimedSlice {
  std::int64_t time = 0;
  Slice slice;
  std::int32_t busiest_second = 0;  // its logins, good and failed
};

// Slices of one second. Past a limit, the oldest become slices of a minute.
class Timeline {
 public:
  explicit Timeline(std::size_t minutes_in_seconds) : limit_(minutes_in_seconds) {}

  // The reference lasts until the next call.
  Slice& at(std::int64_t second);

  struct Contents {
    int interval = 1;                // seconds a slice: 60 if any had to be folded
    std::vector<TimedSlice> slices;  // in order, perhaps without the empty ones
    std::array<Peak, kCounters> peak_second;
  };
  Contents finish() &&;

 private:
  using Page = std::array<Slice, 60>;

  void fold_oldest();
  void note_peaks(std::int64_t second, const Slice& slice);

  std::size_t limit_;
  std::map<std::int64_t, Page> pages_;
  std::map<std::int64_t, TimedSlice> folded_;
  std::array<Peak, kCounters> peak_second_;
  std::int64_t last_minute_ = 0;
  Page* last_page_ = nullptr;
};

}  // namespace cistern::insights
