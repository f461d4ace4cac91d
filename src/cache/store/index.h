// Which pages are cached and where, and the protocol that keeps that true while storage changes.
//
//   Fill:    probe, read storage, claim, write the cache disk, publish.
//   Hit:     probe, read the cache disk, check the checksum and still_holds.
//   Write:   begin_write, write storage, end_write, then claim as for a fill.
//   Others:  begin_change, truncate or remove or overwrite the file, end_change.
//
// No lock is held between calls, so none is held during I/O.
#pragma once

#include <atomic>
#include <functional>
#include <optional>

#include "cache/store/slot.h"
#include "cache/store/system.h"

namespace cistern::cache {

// Proof, checked later, that nothing has changed a page on storage since the ticket was issued.
struct Ticket {
  uint32_t sequence = 0;
  uint32_t generation = 0;
};

// One use of one slot.
struct Location {
  uint64_t position = 0;  // In pages from the start of the cache.
  uint32_t checksum = 0;
  uint16_t version = 0;

  bool operator==(const Location&) const = default;
};

struct Probe {
  Ticket ticket;
  std::optional<Location> location;
};

struct PendingWrite {
  Ticket ticket;
  bool was_cached = false;
};

// Shared by the processes that are forked after it is made.
class Index {
 public:
  enum class Touch : bool { No, Yes };

  // `pages` is a positive multiple of kWays. Test the result: there may be no memory.
  explicit Index(uint64_t pages);
  explicit operator bool() const { return slots_ && stripes_ && files_ && totals_; }

  uint64_t capacity() const { return slots_.size(); }
  uint64_t set_count() const { return slots_.size() / kWays; }
  uint64_t used() const { return totals_->used; }
  uint64_t evictions() const { return totals_->evictions; }
  void reset_evictions() { totals_->evictions = 0; }
  size_t bytes() const;

  // Changes around every begin_change and end_change of this segment, and of a few others. A
  // caller reads it, makes sure that its descriptor is the segment's file, and passes it below.
  uint32_t generation(const Segment& segment) const;

  Probe probe(const PageKey& key, uint32_t generation, Touch touch);
  bool unchanged(const PageKey& key, const Ticket& ticket);
  bool still_holds(const PageKey& key, const Location& location);
  void drop(const PageKey& key, const Location& location);

  // Whether a page that is about to be read out of our sight has been before, and could come in.
  bool wants(const PageKey& key, Admission admission);

  // Fails if the ticket is void or the page is present or not admitted. `redo` is the server's
  // redo pointer, read after the I/O on storage, or 0 if it has none yet. A claim must end in
  // `publish` or `abandon`.
  std::optional<Location> claim(const PageKey& key, const Ticket& ticket, Admission admission,
                                Lsn redo);
  void publish(const Location& location);
  void abandon(const Location& location);

  PendingWrite begin_write(const PageKey& key, uint32_t generation);
  // Returns a ticket for what was written, unless another write may have overlapped.
  std::optional<Ticket> end_write(const PageKey& key, const PendingWrite& write, Lsn redo);

  // Between these two no page of the segment is admitted. Call `invalidate` before the change.
  void begin_change(const Segment& segment);
  void invalidate(const PageKey& first, uint32_t count);
  void end_change(const Segment& segment, Lsn redo);

  void clear();

  // The keys of one set's cached pages, as a part of `keys`.
  std::span<PageKey> list(uint64_t set, std::span<PageKey, kWays> keys);

  // The rest is for when no other process is running.

  // Forgets locks, writers and fills in progress. Given the redo pointer of the last completed
  // checkpoint, also drops each page that storage may not have synced in its cached version.
  void recover(std::optional<Lsn> checkpoint_redo);
  // Takes every file to have been written since the checkpoint, as after an unclean stop.
  void assume_all_written(Lsn checkpoint_redo);
  void drop_if(const std::function<bool(const PageKey&)>& condition);
  std::span<Slot> slots() { return slots_.all(); }

 private:
  // Guards every set whose number is its own modulo the number of stripes.
  struct Stripe {
    SharedMutex mutex;
    uint32_t writers;
    uint32_t sequence;
  };

  // Shared by the segments that hash to it, which costs them a fill now and then.
  struct FileState {
    std::atomic<uint32_t> changers;
    std::atomic<uint32_t> generation;
    std::atomic<Lsn> written;
  };

  struct Totals {
    std::atomic<uint64_t> used;
    std::atomic<uint64_t> evictions;
    std::atomic<Lsn> latest_redo;
  };

  class LockedSet;

  uint64_t set_of(const PageKey& key) const;
  FileState& file_of(const Segment& segment) const;
  bool honours(const LockedSet& set, const PageKey& key, const Ticket& ticket) const;
  Lsn note_redo(Lsn redo);
  void remove(Slot& slot);
  void finish_fill(const Location& location, SlotState outcome);
  bool may_be_unsynced(const Slot& slot, Lsn checkpoint_redo) const;

  SharedArray<Slot> slots_;
  SharedArray<Stripe> stripes_;
  SharedArray<FileState> files_;
  SharedArray<Totals> totals_;
};

}  // namespace cistern::cache
