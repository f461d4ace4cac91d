#include "pooler/wire/buffer.h"

#include <algorithm>
#include <array>
#include <new>

namespace cistern {
namespace {

// Free blocks of one size, linked through their first bytes.
class BlockCache {
 public:
  constexpr BlockCache(std::size_t size, std::size_t limit) : size_(size), limit_(limit) {}
  BlockCache(const BlockCache&) = delete;
  ~BlockCache() {
    while (count_ > 0) delete[] take();
    limit_ = 0;
  }

  std::size_t size() const { return size_; }

  char* take() {
    if (count_ == 0) return new char[size_];
    char* block = first_;
    std::memcpy(static_cast<void*>(&first_), block, sizeof first_);
    --count_;
    return block;
  }

  void give(char* block) {
    if (count_ >= limit_) {
      delete[] block;
      return;
    }
    std::memcpy(block, static_cast<void*>(&first_), sizeof first_);
    first_ = block;
    ++count_;
  }

 private:
  std::size_t size_;
  std::size_t limit_;
  std::size_t count_ = 0;
  char* first_ = nullptr;
};

BlockCache* cache_for(std::size_t size) {
  thread_local std::array<BlockCache, 4> caches{
      {{512, 4096}, {20 << 10, 128}, {80 << 10, 16}, {288 << 10, 16}}};
  for (BlockCache& cache : caches) {
    if (size <= cache.size()) return &cache;
  }
  return nullptr;
}

}  // namespace

void Buffer::grow(std::size_t count) {
  const std::size_t held = size();
  // Sliding costs `held` bytes, so it must free at least as many to stay linear.
  if (held + count <= capacity_ && begin_ >= held) {
    std::memmove(block_, block_ + begin_, held);
  } else {
    const std::size_t wanted = std::max(held + count, 2 * held);
    BlockCache* cache = cache_for(wanted);
    char* block = cache != nullptr ? cache->take() : new char[wanted];
    if (held > 0) std::memcpy(block, block_ + begin_, held);
    clear();
    block_ = block;
    capacity_ = cache != nullptr ? cache->size() : wanted;
  }
  begin_ = 0;
  end_ = held;
}

void Buffer::release() {
  if (BlockCache* cache = cache_for(capacity_)) {
    cache->give(block_);
  } else {
    delete[] block_;
  }
  block_ = nullptr;
  begin_ = end_ = capacity_ = 0;
}

}  // namespace cistern
