// Tells when a file has been found in the OS's memory so often that its reads can take a shortcut.
#pragma once

#include <atomic>
#include <cstdint>

namespace cistern::cache {

// For one descriptor. A wrong guess sends one read to storage that the cache could have answered.
class MemoryStreak {
 public:
  // After so many answers, the next is expected to be the same.
  static constexpr uint16_t kUsual = 32;
  // So many answers cost about as much as one read from storage.
  static constexpr uint16_t kLongEnough = 2048;

  // `streak` is shared by all who read the file.
  explicit MemoryStreak(std::atomic<uint16_t>& streak) : streak_(streak) {}

  bool is_long() const { return length() >= kLongEnough; }

  // Whether the next page is likely to be in memory. Now and then it is false regardless.
  bool expect() {
    if (guesses_left_ == 0 || length() < kUsual) return false;
    --guesses_left_;
    return true;
  }

  // Whether it is so likely that asking is not worth the call.
  bool presume() { return is_long() && expect(); }

  // Takes the OS's yes to what was expected.
  void extend() {
    const uint16_t before = length();
    if (before < kLongEnough) streak_.store(before + 1, std::memory_order_relaxed);
  }

  // Takes any other answer of the OS.
  void note(bool in_memory) {
    if (in_memory) {
      extend();
    } else if (length() != 0) {
      streak_.store(0, std::memory_order_relaxed);
    }
    guesses_left_ = in_memory ? kGuesses : 0;
  }

 private:
  static constexpr uint16_t kGuesses = 32;

  uint16_t length() const { return streak_.load(std::memory_order_relaxed); }

  std::atomic<uint16_t>& streak_;
  uint16_t guesses_left_ = 0;
};

}  // namespace cistern::cache
