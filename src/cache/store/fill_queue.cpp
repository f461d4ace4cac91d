#include "cache/store/fill_queue.h"

#include <algorithm>
#include <cstring>

namespace cistern::cache {

size_t FillQueue::size() const {
  const uint64_t head = ends_->head;  // First, so that it cannot have passed the tail.
  return ends_->tail - head;
}

bool FillQueue::push(const Fill& fill, const std::byte* page) {
  uint64_t tail = ends_->tail;
  do {
    if (tail >= ends_->head + capacity()) return false;
  } while (!ends_->tail.compare_exchange_weak(tail, tail + 1));

  const size_t cell = tail % capacity();
  fills_[cell] = fill;
  std::memcpy(pages_[cell].bytes.data(), page, kPageSize);
  ready_[cell] = true;
  return true;
}

FillQueue::Run FillQueue::front(size_t limit) const {
  const size_t first = ends_->head % capacity();
  limit = std::min(limit, capacity() - first);
  size_t count = 0;
  while (count < limit && ready_[first + count] &&
         fills_[first + count].location.follows(fills_[first].location, count)) {
    ++count;
  }
  return {fills_.all().subspan(first, count), pages_.all().subspan(first, count)};
}

void FillQueue::pop(size_t count) {
  for (auto& ready : ready_.all().subspan(ends_->head % capacity(), count)) ready = false;
  ends_->head += count;
}

void FillQueue::clear() {
  for (auto& ready : ready_.all()) ready = false;
  ends_->head = 0;
  ends_->tail = 0;
}

}  // namespace cistern::cache
