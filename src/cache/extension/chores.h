// What the filler does between its writes. Each chore works in short steps, so that none keeps the
// queue, another chore or a shutdown waiting.
#pragma once

#include "cache/extension/runtime.h"
#include "cache/intercept/refill.h"
#include "cache/store/resize.h"

namespace cistern::cache {

// Each `step` returns the time until it wants to be called again.
inline constexpr Clock::duration kNothingToDo = std::chrono::seconds(1);

// Tries a slow or hung disk again, at growing intervals, and logs what becomes of it.
class RetryChore {
 public:
  explicit RetryChore(Store& store) : store_(store) {}
  Clock::duration step();

 private:
  Store& store_;
  std::optional<Clock::time_point> next_try_;
  Clock::time_point resumed_;
  Clock::duration interval_{};
};

// Times storage now and then, while there are hits to put a value on.
class TimingChore {
 public:
  explicit TimingChore(Runtime& cache) : cache_(cache) {}
  Clock::duration step();

 private:
  Runtime& cache_;
  ByAccess<uint64_t> hits_seen_{};
  Clock::time_point next_;
  int rounds_ = 0;
};

// Keeps the cache at the size that the settings ask for.
class ResizeChore {
 public:
  explicit ResizeChore(Runtime& cache);
  Clock::duration step();

 private:
  void begin();
  void finish();

  Runtime& cache_;
  Resize resize_;
  int64_t settings_seen_;  // When they were loaded.
};

// Loads the saved list once after the server starts, and from then on saves it.
class ListChore {
 public:
  explicit ListChore(Runtime& cache) : cache_(cache) {}
  Clock::duration step();
  // For a stop: gives up after a few seconds, which leaves the last list in place.
  void save_now();

 private:
  bool may_save() const;
  uint64_t activity() const;
  Clock::duration refill_step();
  void end_refill(const char* problem);
  void begin_save();
  void save_step();
  void report(const std::string& problem);

  Runtime& cache_;
  std::optional<Refill> refill_;
  Clock::time_point next_read_;
  std::optional<ListWriter> writer_;
  Clock::time_point last_save_ = Clock::now();
  Clock::duration last_save_took_{};
  uint64_t activity_saved_ = 0;
  bool failing_ = false;
};

}  // namespace cistern::cache
