#pragma once

#include <cstddef>
#include <cstring>
#include <string_view>
#include <utility>

namespace cistern {

// A queue of bytes that holds memory only while it holds bytes. Memory comes from a per-thread
// cache, so steady traffic allocates nothing and an idle connection owns none.
//
// Views into the buffer last until its next change.
class Buffer {
 public:
  Buffer() = default;
  Buffer(Buffer&& other) noexcept { swap(other); }
  Buffer& operator=(Buffer&& other) noexcept {
    swap(other);
    return *this;
  }
  ~Buffer() { clear(); }

  bool empty() const { return begin_ == end_; }
  std::size_t size() const { return end_ - begin_; }
  std::size_t capacity() const { return capacity_; }
  char* data() { return block_ + begin_; }
  std::string_view view() const { return {block_ + begin_, size()}; }

  void append(std::string_view bytes) {
    if (bytes.empty()) return;
    std::memcpy(reserve(bytes.size()), bytes.data(), bytes.size());
    end_ += bytes.size();
  }

  // Returns room for `count` more bytes; `commit` then adds those that were written.
  char* reserve(std::size_t count) {
    if (capacity_ - end_ < count) grow(count);
    return block_ + end_;
  }
  void commit(std::size_t count) {
    end_ += count;
    if (empty()) clear();
  }

  // Drops `count` bytes from the front.
  void consume(std::size_t count) {
    begin_ += count;
    if (empty()) clear();
  }
  void clear() {
    if (block_ != nullptr) release();
  }

  void swap(Buffer& other) noexcept {
    std::swap(block_, other.block_);
    std::swap(begin_, other.begin_);
    std::swap(end_, other.end_);
    std::swap(capacity_, other.capacity_);
  }

 private:
  void grow(std::size_t count);
  void release();

  char* block_ = nullptr;
  std::size_t begin_ = 0;
  std::size_t end_ = 0;
  std::size_t capacity_ = 0;
};

// Gives `bytes`, after any left in `pending`, to `parse`, which returns how many it used, and keeps
// the rest in `pending`. Nothing is copied while whole messages arrive. `parse` must leave
// `pending` alone.
template <typename Parse>
void feed(Buffer& pending, std::string_view bytes, Parse&& parse) {
  if (pending.empty()) {
    pending.append(bytes.substr(parse(bytes)));
  } else {
    pending.append(bytes);
    pending.consume(parse(pending.view()));
  }
}

}  // namespace cistern
