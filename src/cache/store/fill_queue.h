// Pages on their way to the cache disk: a bounded ring with many producers and one consumer.
#pragma once

#include <atomic>

#include "cache/store/device.h"
#include "cache/store/index.h"

namespace cistern::cache {

struct Fill {
  PageKey key;
  Location location;
};

class FillQueue {
 public:
  // Pages that follow one another both in the queue and on the disk.
  struct Run {
    std::span<const Fill> fills;
    std::span<const Page> pages;
  };

  explicit FillQueue(size_t capacity)
      : ends_(1), ready_(capacity), fills_(capacity), pages_(capacity) {}
  explicit operator bool() const { return ends_ && ready_ && fills_ && pages_; }

  size_t capacity() const { return fills_.size(); }
  size_t size() const;

  // Copies the page in, or returns false if the queue is full.
  bool push(const Fill& fill, const std::byte* page);

  // The oldest entries, possibly none. They stay valid until `pop`.
  Run front(size_t limit) const;
  void pop(size_t count);

  // Only while no other process is running.
  void clear();

 private:
  struct Ends {
    alignas(64) std::atomic<uint64_t> head;
    alignas(64) std::atomic<uint64_t> tail;
  };

  SharedArray<Ends> ends_;
  SharedArray<std::atomic<bool>> ready_;
  SharedArray<Fill> fills_;
  SharedArray<Page> pages_;
};

}  // namespace cistern::cache
