// The cache proper: moves pages to and from the disk as the index allows.
#pragma once

#include <memory>

#include "cache/store/demand.h"
#include "cache/store/disk.h"
#include "cache/store/fill_queue.h"
#include "cache/store/index.h"
#include "cache/store/write_budget.h"

namespace cistern::cache {

// Each forked process has its own copy of this object, over the same shared memory and files.
class Store {
 public:
  // Who writes an admitted page to the disk.
  enum class Writer {
    Filler,          // If its queue is full, the page stays out.
    FillerOrCaller,  // If its queue is full, the caller, while the disk is quick about it.
  };

  struct Counters {
    std::atomic<uint64_t> pages_written;
    std::atomic<uint64_t> pages_dropped;
    std::atomic<uint64_t> pages_verified;
  };

  // The capacity in pages of the file that the last run left, or 0.
  static uint64_t existing_capacity(const Folder& folder);

  // Starts with an empty index, and keeps an existing file if it has this capacity. `pages` is a
  // multiple of kWays.
  static Result<std::unique_ptr<Store>> open(const Folder& folder, uint64_t pages);
  // Holds no page, ever, but follows the demand.
  static Result<std::unique_ptr<Store>> without_disk();
  Store(std::array<Device, 2> devices, uint64_t pages, SharedArray<Health> health);

  Index& index() { return index_; }
  Disk& disk() { return disk_; }
  Demand& demand() { return demand_; }
  Health& health() { return health_[0]; }
  Counters& counters() { return shared_->counters; }
  size_t queued() const { return queue_.size(); }
  void reset_counts();

  // Whether there is a cache, and its disk is in use.
  bool serving() { return index_.capacity() != 0 && !health().suspended(); }

  // Copies out consecutive pages whose probes all found them. On false, the targets hold anything.
  // Ask Health::may_wait first.
  bool read(const PageKey& first, std::span<const Probe> probes,
            std::span<std::byte* const> targets);
  // Whether what was read from a location is still that page, and whole.
  bool check(const PageKey& key, const Location& location, const Page& page);
  // Begins to read those of these pages that are cached. Returns how many it got through.
  uint32_t prefetch(const PageRun& run);

  // Offers what storage held when `ticket` was issued. Returns whether it was taken.
  bool offer(const PageKey& key, const Ticket& ticket, const std::byte* page, Admission admission,
             Lsn redo, Writer writer);

  // As Index::claim, unless no page may come in now.
  std::optional<Location> claim(const PageKey& key, const Ticket& ticket, Admission admission,
                                Lsn redo);
  // Ends claims by writing each one's page, and returns how many were written. Entries with no
  // claim are skipped. The pages must be in static memory: see Disk.
  size_t write(std::span<const std::optional<Fill>> fills, std::span<const Page> pages);
  // For while the file's space is not reserved.
  void hold_back_pages(bool hold) { shared_->holding_back = hold; }

  // Whether to offer a page that the OS has in memory. When all data fits there, following every
  // change would cost processor time and wear the disk for no hit, so such pages are rationed.
  // Where the whole file seems to be in memory, the ration is a tenth.
  bool can_spare_write(bool file_in_memory = false);

  // Writes queued pages for about this long, and returns how many. One process at a time.
  size_t drain(Clock::duration time);

  // See Index::recover.
  void recover(std::optional<Lsn> checkpoint_redo);

 private:
  struct Shared {
    Counters counters;
    WriteBudget in_memory_budget;
    alignas(64) std::atomic<bool> holding_back;
  };

  static Result<std::unique_ptr<Store>> make(std::array<Device, 2> devices, uint64_t pages);
  Disk::Fetch* fetch(const PageKey& first, std::span<const Probe> probes, Disk::Need need);
  void fetch_ahead(const PageKey& first, std::span<const Probe> probes);
  bool write_run(const FillQueue::Run& run);
  bool write_as_caller(const Fill& fill, const std::byte* page);

  SharedArray<Health> health_;
  Disk disk_;
  Index index_;
  FillQueue queue_;
  Demand demand_;
  SharedArray<Shared> shared_;
  Clock::time_point next_caller_write_;
};

}  // namespace cistern::cache
