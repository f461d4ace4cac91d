// Reads and writes that can overlap, and that a process can stop waiting for.
#pragma once

#include <memory>

#include "cache/store/system.h"

struct io_uring;

namespace cistern::cache {

// Neither it nor its bytes may move or go while it is Running, even after a wait has given up.
struct Transfer {
  enum class Direction { Read, Write };
  enum class State { Deferred, Running, Done };

  Direction direction = Direction::Read;
  int fd = -1;
  std::span<std::byte> bytes;
  size_t offset = 0;
  State state = State::Done;
  int error = 0;  // An errno value, once Done.

  bool running() const { return state == State::Running; }
};

// Uses an io_uring, which each process makes at its first transfer. Where that is missing or
// forbidden, a transfer is deferred until `wait` makes it, and that takes as long as it takes.
class Ring {
 public:
  // The most transfers that may be Running.
  static constexpr unsigned kDepth = 64;

  Ring();
  ~Ring();

  // The transfer reaches the disk with the next `flush` or `wait`.
  void start(Transfer& transfer);
  void flush();
  size_t unsent();

  // Marks the transfers that have ended.
  void collect();

  // Returns whether the transfer is Done.
  bool wait(Transfer& transfer, Clock::duration patience);

 private:
  io_uring* own_ring();
  void take_completions();

  std::unique_ptr<io_uring> ring_;
  uint64_t made_in_ = 0;  // See `process_number`.
};

}  // namespace cistern::cache
