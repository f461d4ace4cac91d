#pragma once

#include <chrono>
#include <cstdint>

namespace cistern::insights {

// A progress bar on standard error, which must be a terminal. It erases itself at the end.
class ProgressBar {
 public:
  ProgressBar() = default;
  ProgressBar(const ProgressBar&) = delete;
  ProgressBar& operator=(const ProgressBar&) = delete;
  ~ProgressBar();

  // In bytes. A total of 0 is unknown.
  void update(std::int64_t done, std::int64_t total);

 private:
  using Clock = std::chrono::steady_clock;

  Clock::time_point started_ = Clock::now();
  Clock::time_point next_drawing_ = started_;
};

}  // namespace cistern::insights
