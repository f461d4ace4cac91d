// The local disk as one process uses it: reads that overlap, and no wait without an end.
#pragma once

#include "cache/store/device.h"
#include "cache/store/health.h"
#include "cache/store/ring.h"

namespace cistern::cache {

// A wait that lasts Health::kPatience fails with ETIMEDOUT, and suspends the disk.
class Disk {
 public:
  static constexpr size_t kLongestFetch = 32;

  // A read of pages that lie side by side. A page in it is used only if the index, asked again,
  // gives the same location, so it needs no invalidating.
  struct Fetch {
    Transfer transfer;
    Page* pages = nullptr;
    size_t size = 0;  // Zero once it is of no more use.
    uint64_t begun = 0;
    PageKey first;
    std::array<Location, kLongestFetch> locations;

    size_t place_of(const Location& location) const {
      return location.position - locations[0].position;
    }
    bool has(const Location& location) const {
      return place_of(location) < size && locations[place_of(location)] == location;
    }
  };

  enum class Need : bool { Soon, Now };

  Disk(std::array<Device, 2> devices, Health& health)
      : devices_(std::move(devices)), health_(health) {}
  ~Disk();

  const Device& device(Side side) const { return devices_[side]; }

  // The fetch that has this page, or null.
  Fetch* find(const Location& location);
  // Begins to read up to kLongestFetch pages at consecutive locations. Null if there is no buffer.
  Fetch* fetch(const PageKey& first, std::span<const Location> locations, Need need);
  // Whether there is a buffer for reading more than one page ahead.
  bool can_fetch_many() {
    return spare_fetch(std::span(fetches_).last(kLongFetches), Need::Soon) != nullptr;
  }
  // Frees the fetches that a scan has passed. It skips the pages that are in shared buffers, so it
  // may never ask for the last of a fetch.
  void release_behind(const PageKey& position);
  // Sends the fetches that have been begun to the disk, unless it has plenty to go on with.
  void flush();

  // These return false with errno set. Their pages must outlive a wait that gives up.
  bool wait(Fetch& fetch);
  bool read(Side side, uint64_t position, std::span<Page> pages);
  bool write(Side side, uint64_t position, std::span<const Page> pages);

  // The time of the quickest of a few small reads, if they and a write succeed.
  std::optional<Clock::duration> try_out(Side side);

 private:
  // Hints for single pages come by the dozen; a scan needs eight long reads, or more where its
  // pages are scattered.
  static constexpr size_t kShortFetches = 32;
  static constexpr size_t kLongFetches = 16;
  static_assert(kShortFetches + kLongFetches < Ring::kDepth);

  using ShortBuffers = std::array<Page, kShortFetches>;
  // The first half is one huge page, if the OS grants it, which is cheap to pin for a read.
  struct alignas(2 << 20) LongBuffers : std::array<std::array<Page, kLongestFetch>, kLongFetches> {
  };

  Page* buffer_of(const Fetch& fetch);
  Fetch* spare_fetch(std::span<Fetch> candidates, Need need);
  bool finish(Transfer& transfer);
  bool transfer(Transfer::Direction direction, Side side, size_t offset, std::span<Page> pages);

  std::array<Device, 2> devices_;
  Health& health_;
  std::array<Fetch, kShortFetches + kLongFetches> fetches_;
  std::unique_ptr<ShortBuffers> short_buffers_;
  std::unique_ptr<LongBuffers> long_buffers_;
  Fetch* last_found_ = fetches_.data();
  uint64_t pages_read_ = 0;  // The clock by which a fetch grows old.
  Transfer lone_transfer_;
  Ring ring_;
};

}  // namespace cistern::cache
