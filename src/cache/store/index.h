// Which pages are cached and where, and the protocol that keeps that true while storage changes.
//
//   Fill:    probe, read storage, claim, write the cache disk, publish.
//   Hit:     probe, read the cache disk, check the checksum and still_holds.
//   Write:   begin_write, write storage, end_write, then claim as for a fill.
//   Move:    leaving, ticket, read the old file, still_holds, claim_moved, drop, write, publish.
//   Others:  begin_change, truncate or remove or overwrite the file, end_change.
//
// No lock is held between calls, so none is held during I/O.
#pragma once

#include <array>
#include <atomic>
#include <functional>
#include <optional>

#include "cache/store/table.h"

namespace cistern::cache {

// Proof, checked later, that nothing has changed a page on storage since the ticket was issued.
struct Ticket {
  uint32_t sequence = 0;
  uint32_t generation = 0;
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

  // `pages` is a multiple of kWays. Test the result: there may be no memory.
  explicit Index(uint64_t pages);
  explicit operator bool() const { return ready_; }

  // Where new pages go.
  Side side() const { return totals_->side; }
  uint64_t capacity() const { return tables_[side()].capacity(); }

  // These are of both sides.
  uint64_t set_count() const { return tables_[0].set_count() + tables_[1].set_count(); }
  uint64_t used() const { return tables_[0].used() + tables_[1].used(); }
  size_t bytes() const { return tables_[0].bytes() + tables_[1].bytes(); }
  uint64_t evictions() const { return totals_->evictions; }
  void reset_evictions() { totals_->evictions = 0; }

  // Changes around every begin_change and end_change of this segment, and of a few others. A
  // caller reads it, makes sure that its descriptor is the segment's file, and passes it below.
  uint32_t generation(const Segment& segment) const;

  Ticket ticket(const PageKey& key, uint32_t generation) const;
  Probe probe(const PageKey& key, uint32_t generation, Touch touch);
  bool unchanged(const PageKey& key, const Ticket& ticket) const;
  bool still_holds(const PageKey& key, const Location& location);
  void drop(const PageKey& key, const Location& location);

  bool has_room_for(const PageKey& key);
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

  // One process at a time may resize. New pages then go to the other side, which gets a table of
  // this size; those of the old table are found until they are dropped. Fails for lack of memory.
  bool begin_resize(uint64_t pages);
  // The old table's, or 0 when no resize is under way.
  uint64_t leaving_capacity() const { return tables_[other(side())].capacity(); }

  struct Leaver {
    Slot slot{};
    Location location;
  };

  // What the old table has at a position. A slot that is Free stays so.
  Leaver leaving(uint64_t position);
  // As `claim`, for a page that keeps its history and displaces only one that is used less.
  std::optional<Location> claim_moved(const Slot& page, const Ticket& ticket);
  // Drops the old table. No claim on it may be open.
  void end_resize();

  // The rest is for when no other process is running.

  // Forgets locks, writers and fills in progress. Given the redo pointer of the last completed
  // checkpoint, also drops each page that storage may not have synced in its cached version.
  void recover(std::optional<Lsn> checkpoint_redo);
  // Takes every file to have been written since the checkpoint, as after an unclean stop.
  void assume_all_written(Lsn checkpoint_redo);
  void keep_only(const std::function<bool(const PageKey&)>& condition);
  std::span<Slot> slots() { return tables_[side()].slots(); }

 private:
  // Shared by the segments that hash to it, which costs them a fill now and then.
  struct FileState {
    std::atomic<uint32_t> changers;
    std::atomic<uint32_t> generation;
    std::atomic<Lsn> written;
  };

  struct Totals {
    std::atomic<Side> side;
    std::atomic<Lsn> latest_redo;
    alignas(64) std::atomic<uint64_t> evictions;
  };

  std::atomic<uint64_t>& guard_of(const PageKey& key) const;
  FileState& file_of(const Segment& segment) const;
  Lsn note_redo(Lsn redo);
  template <typename Choose>
  std::optional<Location> place(const Slot& page, const Ticket& ticket, Choose choose);
  void finish_fill(const Location& location, SlotState outcome);
  bool may_be_unsynced(const Slot& slot, Lsn checkpoint_redo) const;

  std::array<Table, 2> tables_;
  SharedArray<std::atomic<uint64_t>> guards_;  // Of pages against writes; shared as FileState is.
  SharedArray<FileState> files_;
  SharedArray<Totals> totals_;
  bool ready_ = false;
};

inline std::unexpected<std::string> no_memory_for_index(uint64_t pages) {
  return std::unexpected("there is not enough memory for an index of " + std::to_string(pages) +
                         " pages");
}

}  // namespace cistern::cache
