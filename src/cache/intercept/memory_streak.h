// Tells when a file has been found in the OS's memory so often that asking is not worth the call.
#pragma once

#include <atomic>
#include <cstdint>

namespace cistern::cache {

// For one descriptor. A wrong guess sends one read to storage that the cache could have answered.
class MemoryStreak {
 public:
  // So many answers cost about as much as one read from storage.
  static constexpr uint16_t kLongEnough = 2048;

  // `streak` is shared by all who read the file.
  explicit MemoryStreak(std::atomic<uint16_t>& streak) : streak_(streak) {}

  bool is_long() const { return streak_.load(std::memory_order_relaxed) >= kLongEnough; }

  // Whether to take the next page to be in memory. Now and then it is false regardless.
  bool presume() {
    if (!is_long() || guesses_left_ == 0) return false;
    --guesses_left_;
    return true;
  }

  // Takes the OS's answer.
  void note(bool in_memory) {
    const uint16_t before = streak_.load(std::memory_order_relaxed);
    const uint16_t after = in_memory ? before + (before < kLongEnough ? 1 : 0) : 0;
    if (after != before) streak_.store(after, std::memory_order_relaxed);
    guesses_left_ = kGuesses;
  }

  // A guess was followed by a slow read. The scheduler may be to blame, so this only asks again.
  void doubt() {
    if (is_long()) streak_ = kLongEnough - kGuesses;
  }

 private:
  static constexpr uint16_t kGuesses = 32;

  std::atomic<uint16_t>& streak_;
  uint16_t guesses_left_ = 0;
};

}  // namespace cistern::cache
