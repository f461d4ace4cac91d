// The cache proper: moves pages to and from the disk as the index allows.
#pragma once

#include <memory>

#include "cache/store/device.h"
#include "cache/store/fill_queue.h"
#include "cache/store/health.h"
#include "cache/store/index.h"
#include "cache/store/write_budget.h"

namespace cistern::cache {

// Each forked process has its own copy of this object, over the same shared memory and file.
class Store {
 public:
  // Who writes an admitted page to the disk.
  enum class Writer {
    Filler,          // If its queue is full, the page stays out.
    FillerOrCaller,  // If its queue is full, the caller.
    Caller,
  };

  enum class Access { Random, Scan };

  struct Counters {
    std::atomic<uint64_t> pages_written;
    std::atomic<uint64_t> pages_dropped;
    std::atomic<uint64_t> pages_verified;
  };

  // Starts empty. `pages` is a positive multiple of kWays.
  static Result<std::unique_ptr<Store>> open(const Folder& folder, uint64_t pages);
  Store(Device device, uint64_t pages);

  Index& index() { return index_; }
  const Device& device() const { return device_; }
  Health& health() { return shared_->health; }
  Counters& counters() { return shared_->counters; }
  size_t queued() const { return queue_.size(); }
  void reset_counts();

  // Copies out consecutive pages whose probes all found them. On false, the targets hold anything.
  bool read(const PageKey& first, std::span<const Probe> probes,
            std::span<std::byte* const> targets, Access access);

  // Offers what storage held when `ticket` was issued. Returns whether it was taken.
  bool offer(const PageKey& key, const Ticket& ticket, const std::byte* page, Admission admission,
             Lsn redo, Writer writer);

  // Whether to offer a page that the OS has in memory. When all data fits there, following every
  // change would cost processor time and wear the disk for no hit, so such pages are rationed.
  bool can_spare_write();

  // Writes up to about `limit` queued pages and returns how many. One process at a time.
  size_t drain(size_t limit);

  // See Index::recover.
  void recover(std::optional<Lsn> checkpoint_redo);

 private:
  static constexpr size_t kWindowPages = 32;

  struct Shared {
    Health health;
    Counters counters;
    WriteBudget in_memory_budget;
  };

  // This process's last read from the disk. A page in it is used only if the index, asked again,
  // gives the same location, so it needs no invalidating.
  struct Window {
    std::array<Page, kWindowPages> pages;
    std::array<Location, kWindowPages> locations;
    size_t size = 0;

    const Page* find(const Location& location) const;
  };

  bool load_window(const PageKey& first, std::span<const Probe> probes, Access access);
  bool check(const PageKey& key, const Location& location, const Page& page);
  void write_run(const FillQueue::Run& run);

  Window window_;
  Device device_;
  Index index_;
  FillQueue queue_;
  SharedArray<Shared> shared_;
};

}  // namespace cistern::cache
